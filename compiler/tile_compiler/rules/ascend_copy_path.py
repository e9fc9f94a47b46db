"""A copy joins two memories that no DMA connects.

Data moves from global memory to UB and L1, from L1 to L0A and L0B, from L0C to global memory and UB, and from UB to
global memory, L1 and UB. Route anything else through one of these.

Bad:

```python
import tilelang.ascend.language as T


@T.prim_func
def main(X: T.Tensor((64, 128), "float16"), Y: T.Tensor((64, 128), "float16")):
    with T.Kernel(1):
        stage = T.alloc_l1((64, 128), "float16")
        T.copy(X, stage)
        T.copy(stage, Y)
```

Good:

```python
import tilelang.ascend.language as T


@T.prim_func
def main(X: T.Tensor((64, 128), "float16"), Y: T.Tensor((64, 128), "float16")):
    with T.Kernel(1):
        stage = T.alloc_shared((64, 128), "float16")
        T.copy(X, stage)
        T.copy(stage, Y)
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding

SEVERITY = "error"
FAMILIES = ("ascend-a2", "ascend-950")
SUPERSEDES = ("ascend-wrong-core", "ascend-missing-sync", "ascend-alignment")


def check(facts: Facts) -> Iterator[Finding]:
    from tile_compiler.rules._ascend.placement import missing_paths

    return missing_paths(facts)
