"""A thread-level `T.vectorized` loop touches a fragment, which is a block-level buffer.

`T.vectorized` is run by each thread, while a fragment is one tile spread over all of them. TileLang then lowers the
loop as scalar code, or gives every thread the whole fragment. Loop with `T.Parallel`, which vectorises by itself, or
keep per-thread data in `T.alloc_local`. A `T.vectorized` loop inside `T.Parallel` is not reported.

Bad:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((512,), "float32"), y: T.Tensor((512,), "float32")):
    with T.Kernel(1, threads=128):
        held = T.alloc_fragment((512,), "float32")
        T.copy(x, held)
        first = T.get_thread_binding() * 4
        for v in T.vectorized(4):
            y[first + v] = held[first + v] * 2
```

Good:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((512,), "float32"), y: T.Tensor((512,), "float32")):
    with T.Kernel(1, threads=128):
        held = T.alloc_fragment((512,), "float32")
        T.copy(x, held)
        for i in T.Parallel(512):
            y[i] = held[i] * 2
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.rules._layouts import thread_level_sites, vector_loop, with_fragments
from tile_compiler.rules._to_parallel import parallel_fix

SEVERITY = "warning"
FAMILIES = ("cuda",)
SUPERSEDES = ("replicated-fragment", "uncoalesced-access")


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        for storage, sites in thread_level_sites(inference).items():
            loops = [(site, loop) for site in sites if (loop := vector_loop(site))]
            if not loops:
                continue
            (first, loop), *others = loops
            yield finding(
                "vectorized-fragment-access",
                first.origin,
                f"`{first.buffer.name}` is a fragment, spread over the whole block, but each thread runs this "
                "`T.vectorized` loop for itself, so the loop stays scalar or every thread holds the whole fragment. "
                f"Loop with `T.Parallel`, or allocate `{storage.name}` with `T.alloc_local`.",
                related=[
                    (loop.origin, "the thread-level loop"),
                    (storage.origin, "allocated here"),
                    *((other.origin, "and here") for other, _ in others if other.stmt is not first.stmt),
                ],
                any_size=True,
                fix=parallel_fix(facts, first, sites),
            )
