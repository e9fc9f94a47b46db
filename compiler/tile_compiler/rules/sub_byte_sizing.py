"""Bytes and elements are confused in the size of a view or a packed tensor.

Shapes count elements. `float4_e2m1fn`, `int4` and `uint4` are stored two to a byte, so a view of n bytes has 2n of
them, and a tensor's rows must hold an even number. TileLang cannot load integers of other widths below a byte.

Bad:

```python
import tilelang.language as T


@T.prim_func
def unpack(raw: T.Tensor((256,), "uint8"), y: T.Tensor((512,), "float32")):
    with T.Kernel(1, threads=128):
        codes = T.view(raw, (256,), T.float4_e2m1fn)
        for i in T.Parallel(512):
            y[i] = T.cast(codes[i], "float32")
```

Good:

```python
import tilelang.language as T


@T.prim_func
def unpack(raw: T.Tensor((256,), "uint8"), y: T.Tensor((512,), "float32")):
    with T.Kernel(1, threads=128):
        codes = T.view(raw, (512,), T.float4_e2m1fn)
        for i in T.Parallel(512):
            y[i] = T.cast(codes[i], "float32")
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import constant
from tile_compiler.ir.printer import show_shape

SEVERITY = "error"
FAMILIES = ("cuda",)


def check(facts: Facts) -> Iterator[Finding]:
    """A view that changes the number of bits is reported where it is made."""
    for tensor in facts.kernel.params:
        if isinstance(tensor, Buffer) and (message := _problem(tensor)):
            yield finding("sub-byte-sizing", tensor.origin, message)


def _problem(tensor: Buffer) -> str | None:
    dtype = tensor.dtype
    if dtype.is_integer and dtype.lanes == 1 and dtype.bits in (2, 3, 5, 6, 7):
        return (
            f"`{tensor.name}` holds {dtype}, which TileLang cannot load. Pass the packed bytes as uint8, "
            "and unpack them with shifts and masks."
        )
    width = constant(tensor.shape[-1]) if tensor.shape else None
    if width is not None and width * dtype.storage_bits % 8:
        return (
            f"`{tensor.name}` is {show_shape(tensor.shape)} of {dtype}, packed two to a byte, so a row of {width} is "
            f"{width // 2}.5 bytes. Pad the last axis to {width + 1}."
        )
    return None
