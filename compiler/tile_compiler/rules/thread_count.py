"""A block has more than 1024 threads, or a number that a reduction cannot use.

On sm_90a and later, TileLang gives the loads of a pipelined loop to producer threads of their own: 128 more, or as
many again as the block has if some load cannot use TMA. They count towards the limit. A reduction exchanges values
between threads whose number and spacing must be powers of two.

Bad:

```python
import tilelang.language as T


@T.prim_func
def add_one(x: T.Tensor((2048,), "float32")):
    with T.Kernel(1, threads=2048):
        for i in T.Parallel(2048):
            x[i] += 1
```

Good:

```python
import tilelang.language as T


@T.prim_func
def add_one(x: T.Tensor((2048,), "float32")):
    with T.Kernel(1, threads=1024):
        for i in T.Parallel(2048):
            x[i] += 1
```
"""

from collections.abc import Iterator
from math import prod

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.statements import Launch
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.producers import producers
from tile_compiler.layout.reducibility import outlook
from tile_compiler.layout.resources import launched_threads
from tile_compiler.ops.reduce import Reduce
from tile_compiler.rules._layouts import layout_evidence, with_fragments
from tile_compiler.targets import MAX_THREADS

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("register-pressure",)


def check(facts: Facts) -> Iterator[Finding]:
    for launch in facts.kernel.launches:
        yield from _too_many(facts, launch)
    for inference in with_fragments(facts):
        yield from _unusable(inference)


def _too_many(facts: Facts, launch: Launch) -> Iterator[Finding]:
    asked, origin = prod([max(1, extent.lo) for extent in launch.threads]), launch.origin.at("threads")
    configured = not facts.kernel.pass_configs.get("unknown")
    if asked > MAX_THREADS:
        message = f"This asks for {asked} threads, and a block can have {MAX_THREADS}"
        yield finding("thread-count", origin, f"{message}. Use fewer, and let `T.Parallel` loop over the rest.")
    elif 2 * asked > MAX_THREADS and configured and (total := launched_threads(facts, launch)) > MAX_THREADS:
        yield finding(
            "thread-count",
            origin,
            f"TileLang adds {total - asked} producer threads to these {asked}, and a block can have {MAX_THREADS}. "
            "Use fewer threads, or set `tl.disable_warp_specialized` in `pass_configs`.",
            related=[(facts.of(producers)[launch].loop.origin, "the producers run the loads of this loop")],
        )


def _unusable(inference: Inference) -> Iterator[Finding]:
    for spread in inference.problem.spreads:
        op, count = spread.stmt, len(spread.threads)
        if isinstance(op, Reduce) and outlook(inference, spread) == "odd threads":
            yield finding(
                "thread-count",
                inference.launch.origin.at("threads"),
                f"`{op.name}` of `{op.src.buffer.name}` must combine threads in groups whose size and spacing are "
                f"powers of two, which these {count} threads do not give it. Use {1 << count.bit_length() - 1} or "
                f"{1 << count.bit_length()} threads.",
                related=[(op.origin, "reduced here")],
                because=layout_evidence(inference, op.src.buffer.storage),
            )
            return
