"""`T.Layout`, `T.Fragment`, and the helpers of `tilelang.layout` and the intrinsics packages."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Parameter, Shape, Size, plain, to_operand
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.layout_values import LayoutValue, index_layout, layout_variables, traced, unrecorded
from tile_compiler.dialects.signatures import parse_signature
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import binary, counter
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import FLOAT16, DType
from tile_compiler.ir.expr import Expr, Var, constant, index
from tile_compiler.ops.layouts import FragmentLayout, IndexLayout, NamedLayout
from tile_compiler.ops.operands import Operand, region_of

TABLE = Table()


@TABLE.common
def Layout(context: Context, shape: Shape, forward_fn: object) -> LayoutValue:
    """Where each element of a buffer is stored, as a function of its indices."""
    return LayoutValue(index_layout(Parameter(context, "T.Layout", "forward_fn"), shape, forward_fn))


@TABLE.common
def Fragment(
    context: Context,
    shape: Shape,
    forward_fn: object = None,
    forward_thread_fn: object = None,
    replicate: int = 1,
    forward_index_fn: object = None,
) -> LayoutValue:
    """Which thread holds each element of a fragment, and in which of its registers."""
    variables = layout_variables(shape)
    replica = counter("replica", replicate) if replicate > 1 else None
    inputs = (*variables, replica) if replica else variables

    def formulas(part: str, function: object, arguments: tuple[Var, ...], count: int) -> Shape:
        found = traced(Parameter(context, "T.Fragment", part), function, arguments)
        if len(found) != count:
            raise Refusal(f"what `{part}` of `T.Fragment` returns is not understood")
        return found

    slot: Expr | None
    if forward_fn is not None:
        thread, slot = formulas("forward_fn", forward_fn, inputs, 2)
    elif forward_thread_fn is None:
        raise Mistake("bad-argument", "`T.Fragment` needs `forward_fn` or `forward_thread_fn`.", any_size=True)
    else:
        (thread,) = formulas("forward_thread_fn", forward_thread_fn, inputs, 1)
        slot = None if forward_index_fn is None else formulas("forward_index_fn", forward_index_fn, variables, 1)[0]
    return LayoutValue(FragmentLayout(shape, variables, thread, slot, replica))


@TABLE.common
def PartialFragment(
    shape: Shape,
    forward_fn: object = None,
    forward_thread_fn: object = None,
    replicate: int = 1,
    forward_index_fn: object = None,
    combine: object = None,
) -> LayoutValue:
    """A `T.Fragment` for a reducer, whose copies of an element hold parts of its result."""
    return unrecorded("PartialFragment", shape)


def _named(name: str, parameters: str) -> Callable[..., LayoutValue]:
    signature = parse_signature(parameters)

    def make(context: Context, **arguments: object) -> LayoutValue:
        subject = next(iter(signature.positional), "shape")
        if subject == "shape":
            return unrecorded(name, ())
        buffer = region_of(to_operand(arguments.pop(subject), Parameter(context, name, subject))).buffer
        return LayoutValue(NamedLayout(name, buffer.shape, buffer.dtype, {**signature.defaults, **arguments}))

    return make


_SWIZZLE = "A shared layout that permutes 16-byte pieces of each row"
for _name, _parameters, _dialects, _help in (
    ("make_swizzled_layout", "buffer, k_major=True, allow_pad=True", "", f"{_SWIZZLE}, to avoid bank conflicts."),
    ("make_volta_swizzled_layout", "buffer, is_a=True, k_inner=True", "", f"{_SWIZZLE}, for Volta's tensor cores."),
    ("make_wgmma_swizzled_layout", "buffer, continuity=None, k_major=True", "", f"{_SWIZZLE}, for `wgmma`."),
    ("make_tcgen05mma_swizzled_layout", "buffer, continuity=None, k_major=True", "", f"{_SWIZZLE}, for `tcgen05`."),
    ("make_full_bank_swizzled_layout", "buffer", "", f"{_SWIZZLE}, within 128 bytes."),
    ("make_half_bank_swizzled_layout", "buffer", "", f"{_SWIZZLE}, within 64 bytes."),
    ("make_quarter_bank_swizzled_layout", "buffer", "", f"{_SWIZZLE}, within 32 bytes."),
    ("make_linear_layout", "buffer_or_load_or_region", "", "The plain row-major layout."),
    *((f"make_{kind}_layout", "buf", "", "A layout of tilelang-ascend.") for kind in ("zn", "nz", "col_major")),
    ("make_gemm_fragment_8x8", "", "", "How a warp holds an 8x8 piece of a product."),
    ("make_gemm_fragment_8x8_transposed", "", "", "How a warp holds a transposed 8x8 piece of a product."),
    ("make_fully_replicated_partial_fragment", "shape, thread_extent", "", "Every thread has its own partial results."),
    (
        "make_cutlass_metadata_layout",
        "buffer, mma_dtype=T.float16, arch=None, **extra_args",
        "",
        "For `T.gemm_sp`'s `E`.",
    ),
    ("make_blockscaled_gemm_layout", "C, A, transpose_A=False", "cuda", "For a block-scaled result in tensor memory."),
    ("make_mfma_swizzle_layout", "shared_buf, vecSize=8", "rocm", f"{_SWIZZLE}, for AMD's matrix cores."),
    *(
        (f"make_ascend_{kind}_layout", f"buffer{more}", "", f"Ascend's layout for {use}.")
        for kind, more, use in (
            ("nz", "", "fractal tiles"),
            ("compact_nz", "", "fractal tiles without padding"),
            ("major_k", ", k_align=1", "an operand that is contiguous along K"),
            ("major_mn", ", k_align=1", "an operand that is contiguous along M or N"),
            ("l0c", "", "an accumulator"),
            ("sf", "", "scale factors"),
        )
    ),
):
    TABLE.add(_name, _named(_name, _parameters), _help, _dialects, parameters=_parameters)


@TABLE.define("")
def make_fully_replicated_layout_fragment(buffer: Operand, threads: int) -> LayoutValue:
    """Each of the threads holds the whole fragment."""
    whole = region_of(buffer).buffer
    variables, replica = layout_variables(whole.shape), counter("replica", threads)
    return LayoutValue(
        FragmentLayout(whole.shape, variables, replica, whole.flatten(variables) - whole.offset, replica)
    )


@TABLE.cuda
def get_swizzle_layout(
    row_idx: Size, col_idx: Size, row_size: int, dtype: DType, swizzle_bytes: int | None = None
) -> tuple[Expr | int, ...]:
    """Where a swizzled element goes: its panel of columns, its row, and its column within the panel."""
    pieces = (swizzle_bytes or min(128, row_size * dtype.bits // 8)) // 16
    if pieces not in (1, 2, 4, 8) or not 0 < dtype.bits <= 128:
        raise Refusal("a swizzle of this width is not understood")
    run = 128 // dtype.bits
    piece = binary("bitxor", col_idx // run % pieces, row_idx % 8 // (8 // pieces))
    return plain(col_idx // (run * pieces)), plain(row_idx), plain(piece * run + col_idx % run)


@TABLE.cuda
def make_mma_swizzle_layout(shared_buf: Buffer, is_smooth: bool = False) -> LayoutValue:
    """The shared layout that `ldmatrix` reads without bank conflicts."""
    variables = layout_variables(shared_buf.shape)
    width = constant(shared_buf.shape[-1]) if len(variables) > 1 else None
    if width is None:
        raise Refusal(f"the width of `{shared_buf.name}` is not known")
    position: Shape = variables
    if not is_smooth and width * shared_buf.dtype.bits % 512 == 0:
        *leading, row, column = variables
        position = (*leading, *map(index, get_swizzle_layout(row, column, width, shared_buf.dtype)))
    return LayoutValue(IndexLayout(shared_buf.shape, variables, position))


@TABLE.define("cuda rocm")
def get_mma_micro_size(dtype: DType) -> tuple[int, int, int]:
    """The M, N and K of one tensor-core step for this dtype."""
    return 16, 16, 32 if str(dtype) in ("float8_e4m3", "float8_e5m2", "int8") else 16


@TABLE.define("")
def get_e_factor(a_dtype: DType, meta_dtype: DType) -> int:
    """How many columns of a sparse matrix one element of its metadata describes."""
    return meta_dtype.bits // 4 * (2 if a_dtype.bits == 32 else 4)


@TABLE.cuda
def mma_store_index_map(thread_id: Size, local_id: Size) -> object:
    """The row and column, in a 16x16 result, of one register of one lane."""
    row = local_id // 2 % 2 * 8 + thread_id // 4
    return plain(row), plain(local_id // 4 * 8 + thread_id % 4 * 2 + local_id % 2)


@TABLE.cuda
def get_ldmatrix_offset(
    matrix: str, row_idx: Size, col_idx: Size, stride: object, dtype: DType = FLOAT16, transposed: bool = False
) -> object:
    """The row and column of a 16-row tile whose address lane `row_idx` gives to `ldmatrix`."""
    bits = dtype.bits
    if not 0 < bits <= 32 or (bits != 16 and transposed != (matrix == "B")):
        raise Refusal("`ldmatrix` has no such form")
    run, lane = 128 // bits, row_idx
    row, piece = (lane // 16 * 8 + lane % 8, lane % 16 // 8) if transposed else (lane % 16, lane // 16)
    return plain(row), plain(piece * run + col_idx % run)


@TABLE.define("rocm")
def mfma_store_index_map(thread_id: Size, local_id: Size) -> object:
    """The row and column, in a 16x16 result, of one register of one lane."""
    return plain(thread_id % 16), plain(thread_id // 16 * 4 + local_id)


@TABLE.define("rocm")
def mfma_store_index_map_32x32(thread_id: Size, local_id: Size) -> object:
    """The row and column, in a 32x32 result, of one register of one lane."""
    return plain(thread_id % 32), plain(local_id // 4 * 8 + thread_id // 32 * 4 + local_id % 4)
