"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Element, Parameter, address, choice, given, to_int
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import (
    FP8_MMA,
    SCALED_MMA,
    TENSOR_MEMORY,
    WGMMA,
    Feature,
    on_cuda,
    only_latest,
    require,
)
from tile_compiler.dialects.language.launch import current_launch
from tile_compiler.dialects.namespaces import Complete
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import truth
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.dtypes import INT8, INT32
from tile_compiler.ir.expr import FALSE, TRUE, Expr, index
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops import gemm as gemms
from tile_compiler.ops import gemm_operands
from tile_compiler.ops.gemm import Factors, GemmKind, Policy, matrix, product_sizes
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, Options, located, region_of
from tile_compiler.spelling import nearest

TABLE = Table()

POLICIES: tuple[Policy, ...] = ("Square", "FullRow", "FullCol")
_SPARSE_STEP_BITS = 512
_PAIRS = ((index(2),), (index(1), index(2)))

TABLE.value(
    "GemmWarpPolicy",
    Complete(
        "T.GemmWarpPolicy",
        {name: number for number, name in enumerate(POLICIES)},
        (
            "compute_warp_partition",
            "from_warp_partition",
            "is_full_col",
            "is_full_row",
            "is_square",
            "to_prime_factors",
        ),
    ),
    "How a product's tile is split over the warps: `Square`, `FullRow` (by rows) or `FullCol` (by columns).",
)


def _policy(context: Context, value: object) -> Policy:
    at = Parameter(context, "T.gemm", "policy")
    if isinstance(value, str):
        meant = nearest(value, POLICIES) or POLICIES[0]
        raise at.mistake("a `T.GemmWarpPolicy`", value, f"Write `T.GemmWarpPolicy.{meant}`.")
    number = to_int(value, at)
    if not 0 <= number < len(POLICIES):
        raise Refusal(f"the warp policy {number} is not supported")
    return POLICIES[number]


def _dense(
    context: Context,
    kind: GemmKind,
    operands: tuple[Operand, Operand, Operand, bool, bool],
    policy: object,
    clear_accum: Expr,
    mbar: Element | None,
    options: Options,
) -> Stmt:
    barrier = region_of(mbar) if mbar else None
    made = gemms.gemm(context.origin, *operands, _policy(context, policy), clear_accum, kind, barrier, options)
    if on_cuda(context):
        if made.a.buffer.dtype.element.startswith("float8"):
            require(context, FP8_MMA, made.name)
        gemm_operands.check_scopes(made)
        gemm_operands.check_dtypes(made)
        if only_latest(context):
            gemm_operands.check_latest_limits(made)
        if kind == "wgmma_gemm":
            gemm_operands.check_wgmma(made)
    elif context.kernel.target.family == "other" and only_latest(context):
        gemm_operands.check_alike(made)
    if options.get("use_2cta"):
        _check_pairs(context, made.name, made.c)
    return made


def _check_pairs(context: Context, name: str, c: Region) -> None:
    if c.buffer.scope is not Scope.TMEM:
        message = f"With `use_2cta`, `{name}` accumulates in tensor memory, but {located(c.buffer)}."
        raise Mistake("bad-argument", message, part="C", any_size=True)
    if only_latest(context) and current_launch(context).cluster not in _PAIRS:
        message = f"With `use_2cta`, `{name}` is shared by two blocks. Pass `cluster_dims=2` to `T.Kernel`."
        raise Mistake("bad-argument", message, part="use_2cta")


@TABLE.define(only={"k_pack": "rocm", "mbar": "cuda"})
def gemm(
    context: Context,
    A: Operand,
    B: Operand,
    C: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: object = 0,
    clear_accum: Expr = FALSE,
    k_pack: object = 1,
    mbar: Element | None = None,
    annotations: Options | None = None,
) -> Stmt:
    """`C += A @ B` on the tensor cores, or `C = A @ B` where `clear_accum` holds."""
    if isinstance(k_pack, int | float | str) and not (type(k_pack) is int and k_pack in (1, 2)):
        raise Parameter(context, "T.gemm", "k_pack").mistake("1 or 2", k_pack)
    return _dense(context, "gemm", (A, B, C, transpose_A, transpose_B), policy, clear_accum, mbar, annotations or {})


@TABLE.define("cuda", also="wgmma_mma", needs=WGMMA)
def wgmma_gemm(
    context: Context,
    A: Operand,
    B: Operand,
    C: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: object = 0,
    clear_accum: Expr = FALSE,
    annotations: Options | None = None,
) -> Stmt:
    """Starts `C += A @ B` with Hopper's `wgmma`. It is complete after `T.wait_wgmma`."""
    operands = A, B, C, transpose_A, transpose_B
    return _dense(context, "wgmma_gemm", operands, policy, clear_accum, None, annotations or {})


@TABLE.define("cuda", also="tcgen05_mma", needs=TENSOR_MEMORY)
def tcgen05_gemm(
    context: Context,
    A: Operand,
    B: Operand,
    C: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: object = 0,
    clear_accum: Expr = FALSE,
    *,
    mbar: Element | None,
    use_2cta: bool = False,
    annotations: Options | None = None,
) -> Stmt:
    """Starts `C += A @ B` into tensor memory. `mbar` is signalled when it is complete."""
    options = {**(annotations or {}), **given(use_2cta=use_2cta)}
    return _dense(context, "tcgen05_gemm", (A, B, C, transpose_A, transpose_B), policy, clear_accum, mbar, options)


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
        _check_pairs(context, name, c)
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
