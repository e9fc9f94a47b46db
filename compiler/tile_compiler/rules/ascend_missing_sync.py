"""With manual sync, data passes between pipes or cores with no flag or barrier.

The pipes of a core run side by side: loads on MTE2, vector instructions on V, stores on MTE3, and on the cube core
MTE1, M and FIX. So do the cube core and the vector cores. The reader may start before the writer has finished, or the
next load may overwrite what is still being read. A wait for a flag that nothing sets hangs the core.

Put `T.set_flag` and `T.wait_flag`, or `T.barrier_all()`, between the two statements, or turn on `TL_ASCEND_AUTO_SYNC`.
Between cores use `T.set_cross_flag` and `T.wait_cross_flag`, or turn on both `TL_ASCEND_AUTO_CV_COMBINE` and
`TL_ASCEND_AUTO_CV_SYNC`. `T.gemm_v0` carries its own flags. On 950 the rule applies only with
`TL_ENABLE_AUTO_SCHEDULE` off.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def ones():
    @T.prim_func
    def main(Y: T.Tensor((2, 128), "float32")):
        with T.Kernel(1, is_npu=True) as (cid, vid):
            row = T.alloc_ub((128,), "float32")
            with T.Scope("V"):
                T.tile.fill(row, 1.0)
                T.copy(row, Y[vid, :])

    return main
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def ones():
    @T.prim_func
    def main(Y: T.Tensor((2, 128), "float32")):
        with T.Kernel(1, is_npu=True) as (cid, vid):
            row = T.alloc_ub((128,), "float32")
            with T.Scope("V"):
                T.tile.fill(row, 1.0)
                T.set_flag("v", "mte3", 0)
                T.wait_flag("v", "mte3", 0)
                T.copy(row, Y[vid, :])

    return main
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding

SEVERITY = "error"
FAMILIES = ("ascend-a2", "ascend-950")
SUPERSEDES = ("block-race",)


def check(facts: Facts) -> Iterator[Finding]:
    from tile_compiler.rules._ascend.sync import unordered

    return unordered(facts)
