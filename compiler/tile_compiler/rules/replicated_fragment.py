"""Indexing a fragment outside `T.Parallel` makes every thread hold all of it.

Any thread may pick any element there, so TileLang gives each one a whole copy. Past 64 elements that crowds out the
registers. Every thread also repeats all the work on it, and holds all of the fragments that it is computed from. If
the statement is a plain store that names no block or thread index, TileLang may instead leave the fragment spread and
read the wrong registers. Loop with `T.Parallel`, or keep the tile in shared memory.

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
from tile_compiler.ir.buffers import Buffer
from tile_compiler.layout.inference import Inference
from tile_compiler.rules._layouts import (
    layout_evidence,
    lineage,
    serial_loops,
    sizes_at,
    thread_level_sites,
    vector_loop,
    with_fragments,
)
from tile_compiler.rules._to_parallel import parallel_fix

SEVERITY = "warning"
FAMILIES = ("cuda",)

_MOST_ELEMENTS = 64


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        for storage, sites in thread_level_sites(inference).items():
            largest = max(_made_whole(inference, storage), key=_size)
            if _size(largest) <= _MOST_ELEMENTS or any(map(vector_loop, sites)):
                continue
            held = f"all {_size(largest)} of its elements"
            if largest is not storage:
                held = f"all of it, and with it all {_size(largest)} elements of `{largest.name}`"
            yield finding(
                "replicated-fragment",
                sites[0].origin,
                f"Indexing `{sites[0].buffer.name}` outside `T.Parallel` makes each of the "
                f"{len(inference.problem.block)} threads hold {held}. Loop with `T.Parallel`, or allocate "
                f"`{storage.name}` with `T.alloc_shared`.",
                related=[*sizes_at(inference, [storage, largest]), *serial_loops(sites[0])],
                because=layout_evidence(inference, largest),
                fix=parallel_fix(facts, sites[0], sites),
            )


def _size(storage: Buffer) -> int:
    return prod(storage.static_shape or ())


def _made_whole(inference: Inference, storage: Buffer) -> list[Buffer]:
    """The fragment, and those in the loops that write it, which every thread then has to run in full."""
    fragments = inference.forced.fragments
    whole = [each for each, held in fragments.items() if held.fixed and held.layout.is_replicated]
    return [storage, *(each for each in whole if lineage(fragments, each)[-1] is storage)]
