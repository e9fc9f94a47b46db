"""The dtypes that NVIDIA's tensor cores multiply and accumulate."""

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ops.gemm import Gemm
from tile_compiler.targets import Target

_ACCUMULATORS = {
    "float16": ("float32", "float16"),
    "bfloat16": ("float32",),
    "float32": ("float32",),
    "tfloat32": ("float32",),
    "float64": ("float64",),
    **dict.fromkeys(("int8", "uint8", "int4", "uint4"), ("int32",)),
}


def _is_narrow_float(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits <= 8


def check_gemm_types(product: Gemm, target: Target) -> None:
    a, b, c = product.a.buffer, product.b.buffer, product.c.buffer
    # Tensor memory is untyped: an `a` in it is read as `b`'s dtype.
    if (
        a.dtype != b.dtype
        and a.scope is not Scope.TMEM
        and not (_is_narrow_float(a.dtype) and _is_narrow_float(b.dtype))
    ):
        raise Mistake(
            "dtype-mismatch",
            f"`{a.name}` holds {a.dtype} but `{b.name}` holds {b.dtype}, and `{product.name}` does not convert. "
            "Copy one of them into a tile of the other's dtype first.",
        )
    allowed = ("float32", "float16") if _is_narrow_float(b.dtype) else _ACCUMULATORS.get(b.dtype.element)
    if allowed is None:
        message = (
            f"The tensor cores of {target.name} do not multiply {b.dtype}. Copy the tiles into float16, bfloat16, "
        )
        raise Mistake("dtype-mismatch", message + "float32 or int8 ones first.", part="B")
    if c.dtype.element not in allowed:
        raise Mistake(
            "dtype-mismatch",
            f"`{c.name}` holds {c.dtype}, but the tensor cores accumulate products of {b.dtype} in "
            f"{' or '.join(allowed)}. Allocate `{c.name}` as {allowed[0]}, and convert when copying it out.",
            part="C",
        )
