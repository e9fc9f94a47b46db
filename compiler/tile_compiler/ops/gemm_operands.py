"""What NVIDIA's tensor cores ask of a product's operands: where they are, and what they hold."""

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import constant
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.operands import differ, located, quoted, same_dtype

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


def check_scopes(product: Gemm) -> None:
    name, c = f"`{product.name}`", product.c.buffer
    if product.kind == "tcgen05_gemm" and c.scope is not Scope.TMEM:
        message = f"{name} accumulates in tensor memory, but {located(c)}. Allocate it with `T.alloc_tmem`."
        raise Mistake("bad-argument", message, part="C", any_size=True)
    if c.scope not in (Scope.FRAGMENT, Scope.TMEM):
        message = f"{name} accumulates in registers, but {located(c)}. Use a `T.alloc_fragment`, and copy that out."
        raise Mistake("bad-argument", message, part="C", any_size=True)
    other = Scope.TMEM if c.scope is Scope.TMEM else Scope.FRAGMENT
    shared_b = other is Scope.TMEM or product.kind == "wgmma_gemm"
    for part, buffer in (("A", product.a.buffer), ("B", product.b.buffer)):
        if buffer.scope is not Scope.SHARED and (buffer.scope is not other or (part == "B" and shared_b)):
            message = f"{located(buffer)}, where {name} cannot read it."
            advice = "Copy it into shared memory (`T.alloc_shared`) first."
            raise Mistake("bad-argument", f"{message} {advice}", part=part, any_size=True)


def check_latest_limits(product: Gemm) -> None:
    """Limits that earlier releases did not have, or did not enforce."""
    name = f"`{product.name}`"
    for part, region in (("A", product.a), ("B", product.b), ("C", product.c)):
        if region.buffer.scope is Scope.FRAGMENT and any(map(differ, region.extents, region.buffer.shape)):
            message = f"{name} takes a fragment only whole, not {quoted(region)}. Give that part a fragment of its own."
            raise Mistake("bad-argument", message, part=part)
    if product.c.buffer.scope is Scope.TMEM:
        _check_tcgen05_slices(product)
    else:
        check_alike(product)


def check_alike(product: Gemm) -> None:
    advice = "Copy one of them into a tile of the other's dtype first."
    same_dtype(f"`{product.name}`", product.a.buffer, product.b.buffer, advice)


def check_dtypes(product: Gemm) -> None:
    a, b, c = product.a.buffer, product.b.buffer, product.c.buffer
    # Tensor memory is untyped: an `a` in it is read as `b`'s dtype.
    if a.scope is not Scope.TMEM and not (_is_narrow_float(a.dtype) and _is_narrow_float(b.dtype)):
        check_alike(product)
    allowed = ("float32", "float16") if _is_narrow_float(b.dtype) else _ACCUMULATORS.get(b.dtype.element)
    if allowed is None:
        message = f"Tensor cores do not multiply {b.dtype}. Use tiles of float16, bfloat16, float32 or int8."
        raise Mistake("dtype-mismatch", message, part="B")
    if c.dtype.element not in allowed:
        raise Mistake(
            "dtype-mismatch",
            f"`{c.name}` holds {c.dtype}, but the tensor cores accumulate products of {b.dtype} in "
            f"{' or '.join(allowed)}. Allocate `{c.name}` as {allowed[0]}, and convert when copying it out.",
            part="C",
        )


def check_wgmma(product: Gemm) -> None:
    dtype = product.b.buffer.dtype
    if dtype.bits != 16 and (product.transpose_a or not product.transpose_b):
        raise Mistake(
            "bad-argument",
            f"`{product.name}` needs K as the last axis of tiles of {dtype}: `transpose_A=False` and "
            "`transpose_B=True`. `T.gemm` has no such limit.",
        )


def _check_tcgen05_slices(product: Gemm) -> None:
    """An instruction takes 32 bytes of K, and the operands' slices cannot start within those."""
    step = 256 // product.b.buffer.dtype.bits
    for part, region, axis in (("A", product.a, -1 - product.transpose_a), ("B", product.b, product.transpose_b - 2)):
        if region.buffer.dtype.bits >= 8 and constant(region.starts[axis] % step):
            message = f"`{product.name}` takes K in steps of {step}, but {quoted(region)} starts within one."
            raise Mistake("bad-argument", f"{message} Start the slice at a multiple of {step}.", part=part)
