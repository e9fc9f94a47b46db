"""An Ascend kernel needs more UB, L1 or L0 than the core has.

Neither compiler checks this by default, so the kernel overwrites other data or faults on the NPU.

| Bytes | UB | L1 | L0A, L0B | L0C |
|---|---|---|---|---|
| A2, A3 | 196608 | 524288 | 65536 | 131072 |
| A2, A3 with memory planning | 196352 | 524032 | 65536 | 131072 |
| 950 | 253952, or 221184 with a `T.SimtVF` | 524288 | 65536 | 262144 |

On A2 and A3 buffers lie end to end unless `TL_ASCEND_MEMORY_PLANNING` is on. With it, and on 950, only buffers that are
live together count. Use smaller tiles, or loop over parts of them.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit(pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True})
def ones(rows=128):
    @T.prim_func
    def main(Y: T.Tensor((256, 512), "float32")):
        with T.Kernel(128 // rows, is_npu=True) as (cid, vid):
            tile = T.alloc_ub((rows, 512), "float32")
            with T.Scope("V"):
                T.tile.fill(tile, 1.0)
                T.copy(tile, Y[(cid * 2 + vid) * rows, 0])

    return main
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit(pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True})
def ones(rows=64):
    @T.prim_func
    def main(Y: T.Tensor((256, 512), "float32")):
        with T.Kernel(128 // rows, is_npu=True) as (cid, vid):
            tile = T.alloc_ub((rows, 512), "float32")
            with T.Scope("V"):
                T.tile.fill(tile, 1.0)
                T.copy(tile, Y[(cid * 2 + vid) * rows, 0])

    return main
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding

SEVERITY = "error"
FAMILIES = ("ascend-a2", "ascend-950")


def check(facts: Facts) -> Iterator[Finding]:
    from tile_compiler.rules._ascend.memory import overflows

    return overflows(facts)
