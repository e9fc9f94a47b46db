"""Indexing a fragment outside `T.Parallel` makes every thread hold all of it.

Any thread may pick any element there, so TileLang gives each one a whole copy. Past 64 elements that crowds out the
registers, and every thread repeats all the work on it. If the statement is a plain store that names no block or
thread index, TileLang may instead leave the fragment spread and read the wrong registers. Loop with `T.Parallel`,
or keep the tile in shared memory.

Bad:

```python
import tilelang.language as T


@T.prim_func
def magnitude(x: T.Tensor((64, 512), "float32"), y: T.Tensor((64, 512), "float32")):
    with T.Kernel(64, threads=128) as row:
        held = T.alloc_fragment((512,), "float32")
        T.copy(x[row, :], held)
        for i in T.serial(512):
            y[row, i] = T.abs(held[i])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def magnitude(x: T.Tensor((64, 512), "float32"), y: T.Tensor((64, 512), "float32")):
    with T.Kernel(64, threads=128) as row:
        held = T.alloc_fragment((512,), "float32")
        T.copy(x[row, :], held)
        for i in T.Parallel(512):
            y[row, i] = T.abs(held[i])
```
"""

from collections.abc import Iterator
from math import prod

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.rules._layouts import thread_level_sites, vector_loop, with_fragments
from tile_compiler.rules._to_parallel import parallel_fix

SEVERITY = "warning"
FAMILIES = ("cuda",)

_MOST_ELEMENTS = 64


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        for storage, sites in thread_level_sites(inference).items():
            size = prod(storage.static_shape or ())
            if size > _MOST_ELEMENTS and not any(map(vector_loop, sites)):
                yield finding(
                    "replicated-fragment",
                    sites[0].origin,
                    f"indexing `{sites[0].buffer.name}` outside `T.Parallel` makes each of the "
                    f"{len(inference.problem.block)} threads hold all {size} of its elements; loop with `T.Parallel`, "
                    "or allocate it with `T.alloc_shared`",
                    related=[(storage.origin, "allocated here")],
                    fix=parallel_fix(facts, sites[0], sites),
                )
