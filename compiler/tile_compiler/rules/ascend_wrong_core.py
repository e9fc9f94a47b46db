"""A buffer or operation is used on a core that does not have it.

The cube core has L1, L0A, L0B, L0C and the matrix products. The vector cores have UB and the vector instructions.
Move the statement to the scope of the core that has its buffers, or allocate the buffer in the memory of the core
that uses it.

Bad:

```python
import tilelang.language as T


@T.prim_func
def main(Y: T.Tensor((2, 128), "float32")):
    with T.Kernel(1, is_npu=True) as (cid, vid):
        row = T.alloc_ub((128,), "float32")
        with T.Scope("C"):
            T.tile.fill(row, 1.0)
        with T.Scope("V"):
            T.barrier_all()
            T.copy(row, Y[vid, :])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def main(Y: T.Tensor((2, 128), "float32")):
    with T.Kernel(1, is_npu=True) as (cid, vid):
        row = T.alloc_ub((128,), "float32")
        with T.Scope("V"):
            T.tile.fill(row, 1.0)
            T.barrier_all()
            T.copy(row, Y[vid, :])
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding

SEVERITY = "error"
FAMILIES = ("ascend-a2", "ascend-950")
SUPERSEDES = ("uninitialized-read", "ascend-missing-sync")


def check(facts: Facts) -> Iterator[Finding]:
    from tile_compiler.rules._ascend.placement import misplaced

    return misplaced(facts)
