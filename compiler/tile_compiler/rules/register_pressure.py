"""The fragments that are live together need more registers than a thread can have.

A thread has at most 255 registers, and a block's threads share 65,536. What does not fit is spilled to local memory,
which is far slower. Only fragments are counted, so the real need is higher. Use more threads or smaller tiles.

Bad:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((256, 256), "float32"), y: T.Tensor((256, 256), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_fragment((256, 128), "float32")
        for half in T.serial(2):
            T.copy(x[0, half * 128], tile)
            T.copy(tile, y[0, half * 128])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def double(x: T.Tensor((256, 256), "float32"), y: T.Tensor((256, 256), "float32")):
    with T.Kernel(1, threads=256):
        tile = T.alloc_fragment((256, 128), "float32")
        for half in T.serial(2):
            T.copy(x[0, half * 128], tile)
            T.copy(tile, y[0, half * 128])
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.layout.resources import pressure
from tile_compiler.rules._layouts import with_fragments

SEVERITY = "hint"
FAMILIES = ("cuda",)

_LISTED = 4


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        peak = pressure(facts, inference)
        if not peak.must_spill:
            continue
        largest = sorted((item for item in peak.registers.items() if item[1]), key=lambda item: -item[1])[:_LISTED]
        shares = ", ".join(f"`{storage.name}` {count}" for storage, count in largest)
        yield finding(
            "register-pressure",
            largest[0][0].origin,
            f"Live fragments take {sum(peak.registers.values())} registers in each thread ({shares}), and a thread "
            f"here can have {peak.limit}, so some spill to local memory. Use smaller tiles or more threads.",
            related=[(storage.origin, f"{count} registers") for storage, count in largest[1:]],
            because=[inference.launch.origin],
        )
