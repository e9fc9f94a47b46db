"""The shared buffers that are live together need more memory than one block can have.

The figure is a lower bound. It counts a buffer that a pipelined loop loads once for each stage, packs 4-bit types two
to a byte, and lets buffers with separate lifetimes share bytes. Where TileLang gives one loop producer warps, it
multiplies the buffers of every later pipelined loop by that loop's stages twice. TileLang compiles such a kernel, and
the launch fails. Use smaller tiles or fewer stages.

Bad:

```python
import tilelang.language as T


@T.prim_func
def total(x: T.Tensor((64, 16384), "float32"), y: T.Tensor((16384,), "float32")):
    with T.Kernel(1, threads=256):
        row = T.alloc_shared((16384,), "float32")
        acc = T.alloc_fragment((16384,), "float32")
        T.clear(acc)
        for k in T.Pipelined(64, num_stages=4):
            T.copy(x[k, :], row)
            for i in T.Parallel(16384):
                acc[i] += row[i]
        T.copy(acc, y)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def total(x: T.Tensor((64, 16384), "float32"), y: T.Tensor((16384,), "float32")):
    with T.Kernel(1, threads=256):
        row = T.alloc_shared((16384,), "float32")
        acc = T.alloc_fragment((16384,), "float32")
        T.clear(acc)
        for k in T.Pipelined(64, num_stages=3):
            T.copy(x[k, :], row)
            for i in T.Parallel(16384):
                acc[i] += row[i]
        T.copy(acc, y)
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.layout.resources import Resident, peak_shared

SEVERITY = "error"
FAMILIES = ("cuda",)

_LISTED = 6


def check(facts: Facts) -> Iterator[Finding]:
    target = facts.kernel.target
    for launch in facts.kernel.launches:
        live = peak_shared(facts, launch)
        total = sum(resident.total for resident in live)
        if total <= target.shared_limit:
            continue
        parts = [_describe(resident) for resident in live[:_LISTED]]
        if rest := live[_LISTED:]:
            parts.append(f"{len(rest)} more with {_kib(sum(resident.total for resident in rest))}")
        loops = {resident.loop: resident.stages for resident in live if resident.loop and resident.stages > 1}
        yield finding(
            "shared-memory-limit",
            live[0].buffer.origin,
            f"At least {_kib(total)} of shared memory is live at once, and a block on {target.name} can have "
            f"{_kib(target.shared_limit)}: {', '.join(parts)}. {_advice(live, target.shared_limit)}.",
            related=[
                *((resident.buffer.origin, _describe(resident)) for resident in live[1:]),
                *((loop.origin, f"keeps {stages} versions of what it loads") for loop, stages in loops.items()),
            ],
        )


def _kib(size: int) -> str:
    return f"{size / 1024:,.1f}".removesuffix(".0") + " KiB" if size >= 1024 else f"{size} bytes"


def _describe(resident: Resident) -> str:
    stages = f"{resident.stages} stages of " if resident.stages > 1 else ""
    if resident.loop and resident.stages > resident.loop.stages:
        stages = f"{resident.loop.stages} x {resident.loop.stages} stages of "
    return f"`{resident.buffer.name}` {stages}{_kib(resident.bytes)}"


def _advice(live: list[Resident], limit: int) -> str:
    def total(stages: int) -> int:
        rounds = [0 if not r.loop or r.stages == 1 else 1 + (r.stages > r.loop.stages) for r in live]
        return sum(resident.bytes * stages**times for resident, times in zip(live, rounds, strict=True))

    most = max(resident.loop.stages if resident.loop else 1 for resident in live)
    fitting = next((stages for stages in range(most - 1, 0, -1) if total(stages) <= limit), None)
    return f"Use `num_stages={fitting}`, or smaller tiles" if fitting else "Use smaller tiles"
