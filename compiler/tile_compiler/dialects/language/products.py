"""Dense matrix products."""

from __future__ import annotations

from tile_compiler.dialects.arguments import Element, Parameter, given, to_int
from tile_compiler.dialects.definition import Table, method
from tile_compiler.dialects.features import (
    FP8_MMA,
    TENSOR_MEMORY,
    WGMMA,
    on_cuda,
    only_latest,
    require,
)
from tile_compiler.dialects.language.launch import current_launch
from tile_compiler.dialects.namespaces import Complete
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import FALSE, Expr, index
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops import gemm as gemms
from tile_compiler.ops import gemm_operands
from tile_compiler.ops.gemm import GemmKind, Policy
from tile_compiler.ops.operands import Operand, Options, located, region_of
from tile_compiler.spelling import nearest

TABLE = Table()

POLICIES: tuple[Policy, ...] = ("Square", "FullRow", "FullCol")
_PAIRS = ((index(2),), (index(1), index(2)))


def _from_warp_partition(m_warp: int, n_warp: int) -> int:
    """The policy that gives this many warps along M and along N."""
    return POLICIES.index("FullRow" if n_warp == 1 < m_warp else "FullCol" if m_warp == 1 < n_warp else "Square")


TABLE.value(
    "GemmWarpPolicy",
    Complete(
        "T.GemmWarpPolicy",
        {name: number for number, name in enumerate(POLICIES)}
        | {"from_warp_partition": method("T.GemmWarpPolicy.from_warp_partition", _from_warp_partition)},
        ("compute_warp_partition", "is_full_col", "is_full_row", "is_square", "to_prime_factors"),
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
        check_pairs(context, made.name, made.c)
    return made


def check_pairs(context: Context, name: str, c: Region) -> None:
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
