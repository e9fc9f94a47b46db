"""A warp's access to global memory uses a small share of the bytes that it fetches.

Memory moves in sectors of 32 bytes. When neighbouring threads index far-apart elements, each pays for a whole
sector. This is reported when a quarter or less is used. Let neighbouring threads take neighbouring elements of the
last axis, or read rows into shared memory and transpose there. A block that needs only one element of each row, such
as one head's column of gates, has no better order and is not reported.

Bad:

```python
import tilelang.language as T


@T.prim_func
def column_sums(x: T.Tensor((128, 128), "float32"), y: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        me = T.get_thread_binding()
        total = T.alloc_var("float32", init=0)
        for k in T.serial(128):
            total += x[me, k]
        y[me] = total
```

Good:

```python
import tilelang.language as T


@T.prim_func
def column_sums(x: T.Tensor((128, 128), "float32"), y: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        me = T.get_thread_binding()
        total = T.alloc_var("float32", init=0)
        for k in T.serial(128):
            total += x[k, me]
        y[me] = total
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.statements import Access, Stmt
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.producers import fits_tma
from tile_compiler.rules._warps import warp_accesses
from tile_compiler.targets import WARP

SEVERITY = "hint"
FAMILIES = ("cuda",)

_SECTOR = 32
_LEAST_SHARE = 4
"""Reported when one byte in this many, or fewer, is used."""


def check(facts: Facts) -> Iterator[Finding]:
    for access in warp_accesses(facts, Scope.GLOBAL, _has_a_better_order):
        bits = access.buffer.dtype.storage_bits
        starts = {offset * bits // 8 for offset in access.offsets}
        used, fetched = len(starts) * access.bytes, len({start // _SECTOR for start in starts}) * _SECTOR
        # A few scattered values, such as one for each row of a tile, have no better order.
        if used * _LEAST_SHARE > fetched or fetched < WARP * _SECTOR // 2:
            continue
        yield finding(
            "uncoalesced-access",
            access.origin,
            f"A warp uses {used} of the {fetched} bytes that it moves for this access to `{access.buffer.name}`. Let "
            "neighbouring threads take neighbouring elements of the last axis, or go through shared memory.",
            because=[access.buffer.origin, access.inference.launch.origin],
        )


def _has_a_better_order(inference: Inference, owner: Stmt, access: Access) -> bool:
    """The block itself moves along the last axis, other than from one tile of a GEMM's main loop to the next."""
    found, starts = inference.problem.survey, access.region.starts
    around = [loop for gemm in inference.problem.gemms for loop in found.contexts[gemm].loops if loop.kind == "serial"]
    still = {*inference.launch.block_vars, *(loop.var for loop in around), *found.lets}
    moves = any(var not in still for start in starts[-1:] for var in found.resolve(start).vars)
    return moves and not fits_tma(owner)
