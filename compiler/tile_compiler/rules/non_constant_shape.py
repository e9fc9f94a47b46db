"""The extent of a register buffer or of a product is known only at launch.

Fragments, local buffers, the M, N and K of `T.gemm` and a `T.Parallel` loop that indexes a fragment decide how
registers are assigned, which happens when the kernel is compiled. Use tiles of a fixed size and loop over them.
Tensors may have dynamic sizes, and so may shared buffers that have no layout.

Bad:

```python
import tilelang.language as T


n = T.dynamic("n")


@T.prim_func
def forward(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
    with T.Kernel(T.ceildiv(n, 256), threads=128) as b:
        tile = T.alloc_fragment((n,), "float32")
        T.copy(x[b * 256], tile)
        T.copy(tile, y[b * 256])
```

Good:

```python
import tilelang.language as T


n = T.dynamic("n")


@T.prim_func
def forward(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
    with T.Kernel(T.ceildiv(n, 256), threads=128) as b:
        tile = T.alloc_fragment((256,), "float32")
        T.copy(x[b * 256], tile)
        T.copy(tile, y[b * 256])
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Var, constant
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Block, Let, Parallel
from tile_compiler.ir.traverse import statements

SEVERITY = "error"
FAMILIES = ("cuda", "other")


def check(facts: Facts) -> Iterator[Finding]:
    """Allocations and products are reported where they are made."""
    if facts.kernel.pass_configs.get("tl.disable_prelower_semantic_check"):
        return
    for loop in statements(facts.kernel.body):
        for var, extent in zip(loop.vars, loop.extents, strict=True) if isinstance(loop, Parallel) else ():
            if extent.vars and constant(extent) is None and (fragment := _indexed_fragment(loop.blocks()[0], var)):
                message = (
                    f"`{var.name}` indexes the fragment `{fragment.name}`, so its loop needs a constant extent, not "
                    f"`{show(extent)}`. Loop over the whole tile, under `if {var.name} < {show(extent)}:`."
                )
                yield finding("non-constant-shape", loop.origin, message)
                break


def _indexed_fragment(body: Block, var: Var) -> Buffer | None:
    for stmt in statements(body):
        if isinstance(stmt, Let) and var in stmt.value.vars and stmt.value.pure:
            return None  # TileLang's check does not look through a name, and we cannot tell that one was used.
        for region, *_ in stmt.accesses():
            if region.buffer.scope is Scope.FRAGMENT and any(var in start.vars for start in region.starts):
                return region.buffer
    return None
