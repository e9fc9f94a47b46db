"""A transfer or vector instruction starts, or has rows that start, off the 32-byte grid of UB.

The NPU faults on a misaligned start. Between rows it rounds the pitch up to whole blocks, so the values land in the
wrong places. A single row may have any length, and global memory has no such rule. On 950, rows that follow each other
with no gap may have any length too.

Pad the rows of the tile to a multiple of 32 bytes, and slice it at such multiples.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit(pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True})
def ones(columns=4):
    @T.prim_func
    def main(Y: T.Tensor((32, 64), "float32")):
        with T.Kernel(64 // columns, is_npu=True) as (cid, vid):
            strip = T.alloc_ub((16, columns), "float32")
            with T.Scope("V"):
                T.tile.fill(strip, 1.0)
                T.copy(strip, Y[vid * 16, cid * columns])

    return main
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit(pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True})
def ones(columns=8):
    @T.prim_func
    def main(Y: T.Tensor((32, 64), "float32")):
        with T.Kernel(64 // columns, is_npu=True) as (cid, vid):
            strip = T.alloc_ub((16, columns), "float32")
            with T.Scope("V"):
                T.tile.fill(strip, 1.0)
                T.copy(strip, Y[vid * 16, cid * columns])

    return main
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding

SEVERITY = "error"
FAMILIES = ("ascend-a2", "ascend-950")


def check(facts: Facts) -> Iterator[Finding]:
    from tile_compiler.rules._ascend.alignment import misaligned

    return misaligned(facts)
