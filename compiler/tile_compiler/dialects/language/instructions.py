"""Single instructions and runtime calls, which are given by a signature, a result and their effects.

In a signature, `name:r`, `name:w` and `name:rw` mark a place that the call reads, writes, or both. An address
without a mark keeps the access that it was made with.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from tile_compiler.dialects.arguments import Parameter, address, to_argument
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.dtype_names import to_dtype
from tile_compiler.dialects.features import (
    DEPENDENT_LAUNCH,
    LAUNCH_CONTROL,
    SCALED_MMA,
    TENSOR_MEMORY,
    TMA,
    WGMMA,
    Feature,
    on_cuda,
    only_latest,
)
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject
from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ZERO, Address, Expr, Load, Text, constant
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import located, same_dtype
from tile_compiler.ops.scalars import scalar_call

TABLE = Table(from_tvm=True)

_MARK = re.compile(r"(\w+):(rw|r|w)\b")


def unmarked(parameters: str) -> str:
    return _MARK.sub(r"\1", parameters)


def instruction(name: str, parameters: str, result: str = "") -> Callable[..., Stmt | Expr]:
    """`result` is a dtype, or `given` for the argument `dtype`. A call without one is a statement."""

    def call(context: Context, **arguments: object) -> Stmt | Expr:
        marks = dict(_MARK.findall(parameters))
        order = re.findall(r"(?:^|, )\**(\w+)", parameters)
        operands = [
            to_argument(item, Parameter(context, f"T.{name}", key), marks.get(key, ""))
            for key in dict.fromkeys([*order, *arguments])
            for item in _items(arguments.get(key))
        ]
        if result:
            dtype = to_dtype(context, arguments["dtype"] if result == "given" else result)
            return scalar_call("call_intrin", (Text(name), *operands), dtype)
        return Intrinsic(context.origin, name, tuple(operands))

    return call


def _items(value: object) -> list[object]:
    if isinstance(value, list | tuple):
        return [item for part in value for item in _items(part)]
    return [] if value is None else list(value.buffers()) if isinstance(value, NativeObject) else [value]


def _add(
    names: str, parameters: str, help: str, result: str = "", dialects: str = "cuda", needs: Feature | None = None
) -> None:
    for name in names.split():
        TABLE.add(
            name, instruction(name, parameters, result), help, dialects, parameters=unmarked(parameters), needs=needs
        )


def _add_common(names: str, parameters: str, help: str, result: str = "") -> None:
    _add(names, parameters, help, result, "common")


# Asynchronous copies and fences.
@TABLE.common
def ptx_cp_async(
    context: Context, dst_access_ptr: object, src_access_ptr: object, num_elems: Expr, predicate: Expr | None = None
) -> Stmt:
    """Starts one thread's copy of 4, 8 or 16 bytes from global to shared memory."""
    at = Parameter(context, "T.ptx_cp_async", "dst_access_ptr")
    dst, src = (
        to_argument(dst_access_ptr, at, "w"),
        to_argument(src_access_ptr, at._replace(name="src_access_ptr"), "r"),
    )
    if isinstance(dst, Address) and isinstance(src, Address) and only_latest(context) and on_cuda(context):
        if dst.buffer.dtype.storage_bits != src.buffer.dtype.storage_bits:
            same_dtype("`T.ptx_cp_async`", src.buffer, dst.buffer, "Take a `T.view` of one of them.")
        count = constant(num_elems)
        # In a vectorised loop, smaller copies are joined.
        if count and (size := src.buffer.dtype.bytes_for(count)) not in (1, 2, 4, 8, 16):
            message = f"`T.ptx_cp_async` copies 4, 8 or 16 bytes, but {count} of {src.buffer.dtype} are {size} bytes."
            raise Mistake("bad-argument", message, part="num_elems")
    return Intrinsic(context.origin, "ptx_cp_async", (dst, src, num_elems, *([predicate] if predicate else [])))


_add_common("ptx_cp_async_barrier", "barrier_id:rw", "Makes a barrier wait for the thread's asynchronous copies.")
_add_common("ptx_init_barrier_thread_count", "barrier_id:w, thread_count", "Sets the arrivals that flip a barrier.")
_add_common("create_barriers", "barrier_count", "Reserves numbered barriers in shared memory.")
_add("ptx_wait_barrier", "barrier_id:rw", "Waits for the first phase of a barrier.")
_add("ptx_fence_barrier_init", "", "Makes newly initialised barriers visible to the cluster.")
_add("fence_proxy_async", "", "Orders plain accesses to shared memory with those of TMA and the tensor cores.")
_add(
    "ptx_cp_async_bulk",
    "dtype, shared_ptr:w, shared_offset, global_ptr:r, global_offset, bytes, barrier_id:rw",
    "Starts a contiguous copy from global to shared memory, which signals a barrier.",
    needs=TMA,
)
_add("create_tma_descriptor", "*args", "Describes a tensor and a tile of it to TMA.", "handle", needs=TMA)
_add("tma_load", "*args", "Starts a load through a TMA descriptor.", needs=TMA)
_add("tma_load_2sm", "*args", "Starts a load through a TMA descriptor, for a pair of blocks.", needs=TENSOR_MEMORY)
_add("pdl_trigger", "", "Lets the next kernel in the stream start early.", needs=DEPENDENT_LAUNCH)
_add("pdl_sync", "", "Waits until the previous kernel in the stream has finished.", needs=DEPENDENT_LAUNCH)

# Cluster launch control.
_CANCEL = "Asks to take over the work of a cluster that has not started"
_add("clc_try_cancel", "result:w, mbarrier:rw", f"{_CANCEL}.", needs=LAUNCH_CONTROL)
_add("clc_try_cancel_multicast", "result:w, mbarrier:rw", f"{_CANCEL}, answering every block.", needs=LAUNCH_CONTROL)
_add("clc_is_canceled", "result:r", "Whether `T.clc_try_cancel` got more work.", "int32", needs=LAUNCH_CONTROL)
for _axis in "xyz":
    _help = f"The {_axis} position of the block whose work was taken over."
    _add(f"clc_get_first_ctaid_{_axis}", "result:r", _help, "uint32", needs=LAUNCH_CONTROL)

# Warp-level products.
_TYPES = "shape, A_layout, B_layout, A_dtype, B_dtype, C_dtype"
_FACTORS = "multiplicand_a:r, a_index, multiplicand_b:r, b_index, accumulator:rw, c_index"
_STORE = "dtype, m, n, dst_ptr:w, src_ptr:r, src_offset, dst_stride"
_add("ptx_ldmatrix", "trans, num, src_access_ptr:r, dst_access_ptr:w", "A warp loads 8x8 tiles from shared memory.")
_add("ptx_mma", f"dtype, {_TYPES}, {_FACTORS}, saturate, operator=None", "One `mma.sync` instruction.")
_add("ptx_mma_sm70", f"{_TYPES}, {_FACTORS}", "One `mma.sync` instruction of Volta.")
_add(
    "ptx_mma_sp",
    f"dtype, {_TYPES}, {_FACTORS}, metadata:r, meta_index, sparse_selector, saturate",
    "One sparse `mma.sp` instruction.",
)
_add(
    "ptx_mma_block_scale",
    f"accum_dtype, shape, A_layout, B_layout, kind, scale_vec_size, A_dtype, B_dtype, scale_type, {_FACTORS}, "
    "scale_a:r, scale_b:r, scale_a_byte_id=0, scale_a_thread_id=0, scale_b_byte_id=0, scale_b_thread_id=0",
    "One block-scaled `mma.sync` instruction.",
    needs=SCALED_MMA,
)
_add("mma_fill", "dtype, local_size, local_ptr:w, offset", "Clears a warp's accumulator.")
_add("mma_store", _STORE, "Stores a warp's accumulator.")
_WMMA = "fragment_d:w, index_d, fragment_a:r, index_a, fragment_b:r, index_b, fragment_c:r, index_c"
_add_common("tvm_mma_sync", _WMMA, "One product of the `wmma` API.")
_add_common("tvm_bmma_sync", _WMMA, "One product of single bits, of the `wmma` API.")
_add_common("tvm_fill_fragment", "fragment:w, m, n, k, index, value", "Fills a `wmma` fragment.")
_add_common(
    "tvm_load_matrix_sync", "fragment:w, m, n, k, index, buffer_ptr:r, stride, layout", "Loads a `wmma` fragment."
)
_add_common(
    "tvm_store_matrix_sync", "fragment:r, m, n, k, index, buffer_ptr:w, stride, layout", "Stores a `wmma` fragment."
)

# Hopper's products.
_WGMMA_TYPES = "b_is_k_major, a_dtype_abbrv, b_dtype_abbrv, accum_dtype_abbrv"
_WGMMA_REST = "B_desc, B_offset, C_data:rw, C_offset, scale_out, scale_in_a, scale_in_b"
_SHARED_A = f"dtype, wgmma_prefix, a_is_k_major, {_WGMMA_TYPES}, A_desc, A_offset"
_REGISTER_A = f"dtype, wgmma_prefix, {_WGMMA_TYPES}, A_buf:r, A_offset"
for _name, _first, _help in (
    ("ss", _SHARED_A, "One `wgmma` instruction on two shared operands."),
    ("rs", _REGISTER_A, "One `wgmma` instruction whose first operand is in registers."),
    ("sp_ss", f"{_SHARED_A}, E_data:r, E_offset, sparse_selector", "The sparse form of `T.ptx_wgmma_ss`."),
    ("sp_rs", f"{_REGISTER_A}, E_buf:r, E_offset, sparse_selector", "The sparse form of `T.ptx_wgmma_rs`."),
):
    _add(f"ptx_wgmma_{_name}", f"{_first}, {_WGMMA_REST}", _help, needs=WGMMA)
_add("warpgroup_arrive", "", "Orders a warp group's register accesses before its next `wgmma`.", needs=WGMMA)
_add(
    "initialize_wgmma_descriptor",
    "descriptor:w, start_address, layout_type_=0, leading_byte_offset=0, stride_byte_offset=0",
    "Points a descriptor at a matrix in shared memory.",
    needs=WGMMA,
)
_add("increase_descriptor_offset", "descriptor:rw, offset", "Moves a descriptor on by some bytes.")


@TABLE.cuda
def warpgroup_fence_operand(
    context: Context,
    buffer_or_ptr: object,
    offset: Expr = ZERO,
    num_regs: Expr | None = None,
    dtype: DType | None = None,
) -> Stmt:
    """Keeps the compiler from moving accesses to these registers past an asynchronous product."""
    place = to_argument(buffer_or_ptr, Parameter(context, "T.warpgroup_fence_operand", "buffer_or_ptr"), "r")
    if isinstance(buffer_or_ptr, Load) and num_regs is None:
        message = "Given one element, `T.warpgroup_fence_operand` needs `num_regs` to know how far to go."
        raise Mistake("bad-argument", message, any_size=True)
    if isinstance(buffer_or_ptr, Buffer | Load) and dtype not in (None, buffer_or_ptr.dtype):
        raise Mistake("dtype-mismatch", f"The registers hold {buffer_or_ptr.dtype}, not {dtype}.", part="dtype")
    return Intrinsic(context.origin, "warpgroup_fence_operand", (place, offset, *([num_regs] if num_regs else [])))


# Blackwell's products and tensor memory.
_TCGEN05 = "desc_b, B_offset, C_ptr:rw, C_offset, desc_val, scale_out"
_MASKS = "mask0, mask1, mask2, mask3"
for _name, _parameters, _help in (
    (
        "ptx_tcgen05_mma_ss",
        f"kind_dtype, desc_a, A_offset, {_TCGEN05}, {_MASKS}, enable_ws=False, enable_2cta=False, ws=None, "
        "warp_specialized=None, variant=None",
        "One `tcgen05.mma` instruction on two shared operands.",
    ),
    (
        "ptx_tcgen05_mma_ts",
        f"kind_dtype, A_ptr:r, A_offset, {_TCGEN05}, {_MASKS}, enable_2cta=False",
        "One `tcgen05.mma` instruction whose first operand is in tensor memory.",
    ),
    (
        "ptx_tcgen05_mma_blockscaled_ss",
        f"kind_dtype, desc_a, A_offset, {_TCGEN05}, sfa_ptr:r, sfa_offset, sfb_ptr:r, sfb_offset, reserved0=0, "
        "reserved1=0, enable_2cta=False",
        "One block-scaled `tcgen05.mma` instruction.",
    ),
    (
        "initialize_tcgen05_descriptor",
        "descriptor:w, start_address, leading_byte_offset, stride_byte_offset, base_offset=0, "
        "leading_is_absolute=False, swizzle_mode=0",
        "Points a descriptor at a matrix in shared memory.",
    ),
    (
        "tcgen05_cp_warpx4",
        "smem_src:r, tmem_dst:w, tmem_col_offset=0, *, use_2cta=False",
        "Copies scale factors from shared to tensor memory, for each of four warps.",
    ),
    ("tcgen05_sf_warp_transpose", "smem_src:rw", "Reorders scale factors in place, ready for `T.tcgen05_cp_warpx4`."),
    ("tcgen05_before_thread_sync", "", "Orders earlier `tcgen05` operations before the next barrier."),
    ("tcgen05_after_thread_sync", "", "Orders later `tcgen05` operations after the last barrier."),
):
    _add(_name, _parameters, _help, needs=TENSOR_MEMORY)


@TABLE.define("cuda", needs=TENSOR_MEMORY)
def deallocate_tmem(context: Context, tmem: Buffer) -> Stmt:
    """Frees tensor memory here, rather than at the end of the kernel."""
    if tmem.scope is not Scope.TMEM:
        message = f"`T.deallocate_tmem` frees tensor memory, but {located(tmem)}."
        raise Mistake("bad-argument", message, part="tmem", any_size=True)
    return Intrinsic(context.origin, "deallocate_tmem", (address(tmem, "w"),))


# AMD's matrix cores.
for _names, _parameters, _help, _result in (
    ("mfma tvm_mfma", f"dtype, {_TYPES}, {_FACTORS}", "One MFMA instruction.", ""),
    ("rdna_wmma tvm_rdna_wmma", f"dtype, {_TYPES}, {_FACTORS}", "One WMMA instruction of RDNA.", ""),
    ("mfma_store tvm_mfma_store rdna_wmma_store tvm_rdna_wmma_store", _STORE, "Stores a wave's accumulator.", ""),
    ("ds_read_tr16_b64", "src:r", "Reads 64 bits of shared memory, transposing 16-bit elements.", "uint32x2"),
    ("ds_read_tr8_b64", "src:r", "Reads 64 bits of shared memory, transposing 8-bit elements.", "uint32x2"),
):
    _add(_names, _parameters, _help, _result, "rocm")

# Metal's matrices.
_TILE = "stride, rows, cols, transposed, tile_m, tile_n, tile_k, operand_role"
_MATRIX = "stride, col=8, row=8, transpose_matrix=False"
for _name, _parameters, _help in (
    ("make_filled_simdgroup_matrix", "d:w, index, value, col=8, row=8", "Fills a SIMD-group matrix."),
    ("simdgroup_load", f"d:w, index, ptr:r, {_MATRIX}", "Loads a SIMD-group matrix."),
    ("simdgroup_store", f"d:r, index, ptr:w, {_MATRIX}", "Stores a SIMD-group matrix."),
    ("simdgroup_multiply_accumulate", "d:w, index_d, a:r, index_a, b:r, index_b, c:r, index_c", "`d = a @ b + c`."),
    ("cooperative_tensor_fill", "data:w, idx, value, rows, cols", "Fills a cooperative tensor."),
    ("cooperative_tensor_load", f"data:w, idx, ptr:r, {_TILE}", "Loads a cooperative tensor."),
    ("cooperative_tensor_store", f"data:r, idx, ptr:w, {_TILE}", "Stores a cooperative tensor."),
    (
        "cooperative_tensor_multiply_accumulate",
        "c_data:rw, c_idx, a_data:r, a_idx, b_data:r, b_idx, d_data:rw, d_idx, m, n, k, trans_a, trans_b",
        "Multiplies and accumulates cooperative tensors.",
    ),
):
    _add(_name, _parameters, _help, dialects="metal")

# TVM's runtime, and its other back ends.
_PACKED = "call_packed call_cpacked call_packed_lowered call_cpacked_lowered"
for _names, _parameters, _help, _result in (
    (f"{_PACKED} tvm_{_PACKED.replace(' ', ' tvm_')}", "*args", "Calls a function of TVM's runtime.", "int32"),
    ("call_llvm_intrin call_llvm_pure_intrin", "dtype, name, *args", "Calls an LLVM intrinsic.", "given"),
    (
        "TVMBackendAllocWorkspace",
        "device_type, device_id, nbytes, dtype_code_hint, dtype_bits_hint",
        "Allocates scratch memory.",
        "handle",
    ),
    ("TVMBackendFreeWorkspace", "device_type, device_id, ptr", "Frees scratch memory.", "int32"),
    ("anylist_getitem", "list_handle, index", "An item of one of the runtime's lists.", "handle"),
    ("anylist_resetitem", "list_handle, index", "Clears an item of one of the runtime's lists.", "int32"),
    (
        "anylist_setitem_call_packed anylist_setitem_call_cpacked",
        "list_handle, index, func_name, *args",
        "Stores a call's result in one of the runtime's lists.",
        "int32",
    ),
    ("tvm_stack_alloca", "dtype_str, num", "Reserves room on the host's stack.", "handle"),
    ("tvm_stack_make_shape", "*args", "A shape on the host's stack.", "handle"),
    (
        "tvm_stack_make_array",
        "data, shape, strides, ndim, arr_dtype, elem_offset",
        "A tensor's header on the host's stack.",
        "handle",
    ),
    ("tvm_struct_get", "arr, index, field, dtype", "Reads a field of one of the runtime's structures.", "given"),
    ("tvm_struct_set", "arr, index, field, value", "Writes a field of one of the runtime's structures.", "int32"),
    ("tvm_tuple", "*value", "Groups values, for `T.attr`.", "handle"),
    ("lookup_param", "param_name", "The address of a linked constant.", "handle"),
    ("handle_add_byte_offset", "handle, offset", "An address some bytes further on.", "handle"),
    ("isnullptr", "x", "Whether an address is null.", "bool"),
    ("start_profile_intrinsic end_profile_intrinsic", "id", "Marks one end of a timed region.", ""),
    ("get_active_lane_mask", "dtype, base, limit", "A mask of the lanes from `base` up to `limit`.", "given"),
    ("vscale", "", "The length of Arm's scalable vectors, in units of 128 bits.", "int32"),
    ("q_multiply_shift", "x, y, q, s", "A fixed-point product with `q` fraction bits, times 2 to the `s`.", "int32"),
    (
        "q_multiply_shift_per_axis",
        "x, y, ls, rs, q, is_lshift_required, is_rshift_required",
        "`T.q_multiply_shift` with its left and right shifts given apart.",
        "int32",
    ),
):
    _add_common(_names, _parameters, _help, _result)
