"""Products of packed operands: sparse, block-scaled, or four bytes at a time."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Element, address, choice
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import (
    SCALED_MMA,
    TENSOR_MEMORY,
    WGMMA,
    Feature,
    on_cuda,
    only_latest,
    require,
)
from tile_compiler.dialects.language.products import check_pairs
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import truth
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.dtypes import INT8, INT32
from tile_compiler.ir.expr import FALSE, TRUE, Expr
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.gemm import Factors, matrix, product_sizes
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, Options, located, region_of

TABLE = Table()

_SPARSE_STEP_BITS = 512


def _special(
    context: Context,
    function: str,
    operands: tuple[Operand, Operand, Operand, bool, bool],
    side_inputs: tuple[Operand, ...],
    clear_accum: Expr,
    mbar: Element | None = None,
    *,
    k_scale: int = 1,
    two_blocks: bool = False,
) -> Stmt:
    """A sparse or block-scaled product, whose shapes are checked like those of a dense one."""
    name, clear = f"T.{function}", truth(clear_accum)
    a, b, c = (matrix(name, operand, part) for operand, part in zip(operands[:3], "ABC", strict=True))
    _, _, depth = product_sizes(name, Factors(a, b, c, *operands[3:], k_scale, 1 + two_blocks))
    step = _SPARSE_STEP_BITS // b.buffer.dtype.bits
    if k_scale > 1 and on_cuda(context) and only_latest(context) and depth % step:
        message = f"K of `{name}` is {depth}, but its instruction takes {step} of {b.buffer.dtype} at a time."
        raise Mistake("gemm-warp-partition", f"{message} Use a multiple of {step}.", part="B")
    if two_blocks:
        check_pairs(context, name, c)
    reads: tuple[Region, ...] = (a, b, *map(region_of, side_inputs), *((c,) if clear is FALSE else ()))
    arguments = [clear]
    if clear not in (TRUE, FALSE):
        arguments.append(address(c, "r"))
    if mbar:
        arguments.append(address(mbar))
    return Intrinsic(context.origin, function, tuple(arguments), reads, (c,), exact=True)


def _sparse(function: str) -> Callable[..., Stmt]:
    def multiply(
        context: Context,
        A_sparse: Operand,
        E: Operand,
        B: Operand,
        C: Operand,
        transpose_A: bool = False,
        transpose_E: bool = False,
        transpose_B: bool = False,
        policy: object = 0,
        clear_accum: Expr = FALSE,
        wg_wait: object = 0,
        annotations: object = None,
    ) -> Stmt:
        return _special(context, function, (A_sparse, B, C, transpose_A, transpose_B), (E,), clear_accum, k_scale=2)

    return multiply


def _add_sparse(function: str, dialects: str, needs: Feature | None, start: str) -> None:
    help = f"{start} `C += A @ B` for a 2:4 sparse `A`, stored as half its columns and their positions `E`."
    TABLE.add(function, _sparse(function), help, dialects, needs=needs, only={"wg_wait": "" if needs else "cuda"})


_add_sparse("gemm_sp", "common", None, "Computes")
_add_sparse("wgmma_gemm_sp", "cuda", WGMMA, "With `wgmma`, starts")
_add_sparse("tcgen05_gemm_sp", "cuda", TENSOR_MEMORY, "With `tcgen05`, starts")


def _check_scaled(context: Context, name: str, operands: tuple[Operand, ...]) -> None:
    """There is one instruction for a result in tensor memory, and another for one in a fragment."""
    if not on_cuda(context):
        return
    a, b, c = (region_of(operand).buffer for operand in operands)
    in_registers = c.scope is Scope.FRAGMENT and "tcgen05" not in name
    result = Scope.FRAGMENT if in_registers else Scope.TMEM
    for part, buffer, fits in (
        ("C", c, c.scope is result),
        ("A", a, a.scope is Scope.SHARED or (in_registers and a.scope is Scope.FRAGMENT)),
        ("B", b, b.scope is Scope.SHARED),
    ):
        if not fits:
            message = f"`{name}` multiplies shared tiles into tensor memory or a fragment, but {located(buffer)}."
            raise Mistake("bad-argument", message, part=part, any_size=True)
    if in_registers:
        require(context, SCALED_MMA, name)


def _scaled(function: str) -> Callable[..., Stmt]:
    def multiply(
        context: Context,
        A: Operand,
        B: Operand,
        C: Operand,
        SFA: Operand,
        SFB: Operand,
        transpose_A: bool = False,
        transpose_B: bool = False,
        policy: object = 0,
        clear_accum: Expr = FALSE,
        *,
        k_start: Expr,
        sf_a_granularity_k: int,
        sf_b_granularity_k: int,
        mbar: Element | None = None,
        use_2cta: bool = False,
        sf_layout: object = None,
        annotations: Options | None = None,
    ) -> Stmt:
        _check_scaled(context, f"T.{function}", (A, B, C))
        if sf_layout is not None and region_of(C).buffer.scope is Scope.FRAGMENT:
            in_registers = any(region_of(operand).buffer.scope is Scope.FRAGMENT for operand in (A, SFA, SFB))
            choice(sf_layout, ("rowmajor", "blockscaled_chunk_kmajor")[: 1 if in_registers else 2], "sf_layout")
        two_blocks = use_2cta or bool((annotations or {}).get("use_2cta"))
        operands = A, B, C, transpose_A, transpose_B
        return _special(context, function, operands, (SFA, SFB), clear_accum, mbar, two_blocks=two_blocks)

    return multiply


TABLE.add(
    "gemm_blockscaled",
    _scaled("gemm_blockscaled"),
    "`C += A @ B`, where each run of a few elements along K has a scale factor of its own.",
    only=dict.fromkeys(("mbar", "use_2cta", "sf_layout"), "cuda"),
)
TABLE.add(
    "mma_gemm_blockscaled",
    _scaled("mma_gemm_blockscaled"),
    "`T.gemm_blockscaled` into a fragment, with the `mma` instructions of sm_120.",
    "cuda",
    only=dict.fromkeys(("mbar", "use_2cta", "annotations"), ""),
)


@TABLE.define("cuda", also="tcgen05_mma_blockscaled", needs=TENSOR_MEMORY)
def tcgen05_gemm_blockscaled(
    context: Context,
    A: Operand,
    B: Operand,
    C: Operand,
    SFA_tmem: Operand,
    SFB_tmem: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    clear_accum: Expr = FALSE,
    wg_wait: object = 0,
    mbar: Element | None = None,
    *,
    k_start: Expr,
    sf_a_granularity_k: int,
    sf_b_granularity_k: int,
    use_2cta: bool = False,
) -> Stmt:
    """Starts a `T.gemm_blockscaled` whose result and scale factors are in tensor memory."""
    _check_scaled(context, "T.tcgen05_gemm_blockscaled", (A, B, C))
    operands, scales = (A, B, C, transpose_A, transpose_B), (SFA_tmem, SFB_tmem)
    return _special(context, "tcgen05_gemm_blockscaled", operands, scales, clear_accum, mbar, two_blocks=use_2cta)


@TABLE.common
def dp4a(context: Context, A: Element, B: Element, C: Element) -> Stmt:
    """Adds to the int32 `C` the dot product of the four int8 values at `A` and the four at `B`."""
    for part, element, dtype in (("A", A, INT8), ("B", B, INT8), ("C", C, INT32)):
        if element.dtype != dtype:
            message = f"`{part}` of `T.dp4a` must be {dtype}, but `{element.buffer.name}` holds {element.dtype}."
            raise Mistake("dtype-mismatch", message, part=part)
    return Intrinsic(context.origin, "dp4a", (address(A, "r"), address(B, "r"), address(C)))
