"""The classes that write out tensor-core instructions for hand-scheduled products."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Parameter, Size, plain, to_int
from tile_compiler.dialects.definition import Definition, Function, Table, method
from tile_compiler.dialects.dtype_names import to_dtype
from tile_compiler.dialects.language.instructions import instruction, unmarked
from tile_compiler.dialects.language.launch import current_launch
from tile_compiler.dialects.layout_values import unrecorded
from tile_compiler.dialects.namespaces import members
from tile_compiler.dialects.signatures import parse_signature
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject
from tile_compiler.findings import Refusal
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr
from tile_compiler.ops.operands import region_of

TABLE = Table()

_LOCALS = "A_local_buf:r, B_local_buf:r, C_local_buf:rw"
_REGIONS = "A_region:r, B_region:r, C_region:rw"

# The variants name a few parameters differently, so each method ends in one that takes the rest.
_METHODS = {
    "ldmatrix_a": "A_local_buf:w, A_shared_buf:r",
    "ldmatrix_b": "B_local_buf:w, B_shared_buf:r",
    "ldmatrix_e": "E_local_buf:w, E_shared_buf:r",
    "ldscale": "SFA_local_buf:w, SFB_local_buf:w, SFB_rep_local_buf:w, SFA_buf:r, SFB_buf:r",
    "ldscale_fragment": "SFA_fragment_buf:w, SFB_fragment_buf:w, SFB_rep_fragment_buf:w, SFA_buf:r, SFB_buf:r",
    "stmatrix": "C_local_buf:r, C_buf:w",
    **dict.fromkeys(("mma", "mma_atom", "mfma", "wmma"), _LOCALS),
    **dict.fromkeys(("mma_full_b_atom_with_scale_fragments", "mma_full_b_atom_with_prefetched_scales"), _LOCALS),
    "mma_sp": "A_local_buf:r, E_local_buf:r, B_local_buf:r, C_local_buf:rw",
    "mma_blockscaled_fulltile": "A_shared_buf:r, B_shared_buf:r, C_local_buf:rw, SFA_buf:r, SFB_buf:r",
    **dict.fromkeys(("wgmma", "tcgen05mma", "tcgen05mma_ss", "tcgen05mma_ts", "tcgen05mma_blockscaled"), _REGIONS),
    **dict.fromkeys(("wgmma_ss", "wgmma_rs"), "A_region:r"),
    "wgmma_rs_atom": "A_buf:r, desc_b, C_buf:rw",
    "wgmma_ss_atom": "desc_a, desc_b, C_buf:rw",
    "wgmma_fence_a": "A_buf:r",
    "wgmma_fence_c": "C_buf:r",
    "init_wgmma_a_desc": "desc_a:w, A_region:r",
    "init_wgmma_b_desc": "desc_b:w, B_region:r",
    "init_tcgen05_a_desc": "desc_a:w, A_buf:r",
    "init_tcgen05_b_desc": "desc_b:w, B_buf:r",
    **dict.fromkeys(("tcgen05_ss_atom", "tcgen05_blockscaled_atom"), "desc_a, desc_b"),
    "tcgen05_ts_atom": "desc_b",
}
_SAME_AS = {
    "wgmma_arrive": "warpgroup_arrive",
    "wgmma_commit": "warpgroup_commit_batch",
    "tcgen05_atom_arrive": "tcgen05_mma_arrive",
}


class OperandDescription(NativeObject):
    """What an emitter worked out about an operand. An instruction that is given it may touch that buffer."""

    def __init__(self, buffers: tuple[Buffer, ...]) -> None:
        self._buffers = buffers

    def describe(self) -> str:
        return "an operand's descriptor parameters"

    def buffers(self) -> tuple[Buffer, ...]:
        return self._buffers


def _description(**arguments: object) -> OperandDescription:
    values = [item for value in arguments.values() for item in (value if isinstance(value, list) else [value])]
    return OperandDescription(tuple(region_of(v).buffer for v in values if isinstance(v, Buffer | Region)))


def _open_method(name: str, implementation: Callable[..., object], parameters: str = "") -> Function:
    return Function(name, Definition(implementation, parameters=f"{parameters}, *rest, **keywords"))


class Emitter(NativeObject):
    def __init__(self, name: str, fields: dict[str, object]) -> None:
        self.name, self.fields = name, fields

    def describe(self) -> str:
        return f"a `{self.name}`"

    def attribute(self, context: Context, name: str) -> object:
        if name in self.fields:
            return self.fields[name]
        if name in _METHODS:
            marked = _METHODS[name]
            return _open_method(name, instruction(f"{self.name}.{name}", marked), unmarked(marked))
        if name in _SAME_AS:
            return members(None)[_SAME_AS[name]]
        if name.startswith("make_") and name.endswith("_layout"):
            return _open_method(name, lambda **_: unrecorded(name, ()))
        if name.startswith("_assign_") and name.endswith("_layout"):
            return _open_method(name, lambda **_: self)
        if name.startswith("compute_") and name.endswith("_params"):
            return _open_method(name, _description)
        if name in ("get_thread_binding", "extract_thread_binding", "wgmma_wait"):
            return method(name, getattr(self, name))
        return super().attribute(context, name)

    def get_thread_binding(self, context: Context) -> object:
        return self.fields.get("thread_var") or current_launch(context).thread_vars[0]

    def extract_thread_binding(self, thread_id: Size, is_m_first: bool | None = None) -> tuple[Expr | int, ...]:
        """The lane, and the warp's column and row."""
        warp_size, rows, columns = (self._number(key) for key in ("WARP_SIZE", "block_row_warps", "block_col_warps"))
        warp = thread_id // warp_size
        if self.fields.get("is_m_first") if is_m_first is None else is_m_first:
            return plain(thread_id % warp_size), plain(warp % columns), plain(warp // columns % rows)
        return plain(thread_id % warp_size), plain(warp // rows % columns), plain(warp % rows)

    def wgmma_wait(self, context: Context, n: object = 0) -> object:
        return context.call(members(None)["wait_wgmma"], (n,))

    def _number(self, key: str) -> int:
        value = self.fields.get(key)
        if not isinstance(value, int) or value <= 0:
            raise Refusal(f"`{key}` of {self.describe()} is not known")
        return value


def _sizes(name: str, bits: int, rows: int, columns: int, chunk: int) -> dict[str, object]:
    """The tile of one instruction, the steps over a warp's tile, and the registers that a step takes."""
    warp = 64 if name.startswith("MatrixCore") else 32
    m, n, k = 16, 16, 256 // bits
    if name.startswith("MatrixCore"):
        k = {32: 4, 16: 16}.get(bits, 32)
    elif name == "WMMAIntrinEmitter" or "Sparse" in name:
        return {"WARP_SIZE": warp}
    elif bits == 64:
        m = n = 8
    elif columns % 16:
        n = 8
    sizes = {"M_DIM": m, "n_dim": n, "k_dim": k, "micro_size_x": m, "micro_size_y": n, "micro_size_k": k}
    sizes |= {"local_size_a": m * k // warp, "local_size_b": n * k // warp, "local_size_out": m * n // warp}
    sizes |= {"WARP_SIZE": warp, "warp_rows": rows // m, "warp_cols": columns // n}
    return {**sizes, "mma_num_inst_m": rows // m, "mma_num_inst_n": columns // n}


def _constructor(name: str, parameters: str) -> Callable[..., Emitter]:
    def construct(context: Context, **arguments: object) -> Emitter:
        fields = {**parse_signature(parameters).defaults, **arguments}
        rows, columns, chunk = (
            to_int(fields.get(key, 16), Parameter(context, name, key))
            for key in ("warp_row_tiles", "warp_col_tiles", "chunk")
        )
        bits = to_dtype(context, fields["a_dtype"], "a_dtype").bits
        if not 0 < bits <= 64:
            raise Refusal(f"`{name}` has no instruction for this dtype")
        sizes = {} if fields.get("mfma_shape") else _sizes(name, bits, rows, columns, chunk)
        return Emitter(name, fields | sizes)

    return construct


_DTYPES = "a_dtype='float16', b_dtype='float16', accum_dtype='float16'"
_WARPS = "block_row_warps=2, block_col_warps=2, warp_row_tiles=8, warp_col_tiles=8"
_DENSE = f"{_DTYPES}, a_transposed=False, b_transposed=False, {_WARPS}, chunk=16, reduce_k=1, num_elems_per_byte=1"
_PLAIN = f"{_DENSE}, is_m_first=False, thread_var=None"
_SPARSE = (
    "a_dtype='float16', e_dtype='uint8', b_dtype='float16', accum_dtype='float16', a_transposed=False, "
    f"b_transposed=False, e_transposed=False, {_WARPS}, warp_k=16, reduce_k=1, num_elems_per_byte=1, "
    "is_m_first=False, thread_var=None"
)
_MFMA = "b_preshuffle=False, thread_var=None, target=None, mfma_shape=None"
for _name, _parameters, _dialect, _subject in (
    ("TensorCoreIntrinEmitter", _PLAIN, "cuda", "`ldmatrix` and `mma.sync`"),
    ("WGMMATensorCoreIntrinEmitter", _PLAIN, "cuda", "`wgmma`"),
    ("TCGEN05TensorCoreIntrinEmitter", _PLAIN, "cuda", "`tcgen05.mma`"),
    ("SparseTensorCoreIntrinEmitter", _SPARSE, "cuda", "sparse `mma.sp`"),
    ("WGSparseTensorCoreIntrinEmitter", _SPARSE, "cuda", "sparse `wgmma`"),
    (
        "TensorCoreIntrinEmitterWithLadderTransform",
        f"{_DENSE}, is_m_first=False, transform_kind_a=0, transform_kind_b=0",
        "cuda",
        "`mma.sync` on operands that were reordered beforehand",
    ),
    (
        "TensorCoreIntrinEmitterSM120",
        f"{_PLAIN}, is_blockscaled=False, kind='mxf4nvf4', scale_vec_size=4, stype='ue4m3'",
        "cuda",
        "the block-scaled `mma.sync` of sm_120",
    ),
    ("MatrixCoreIntrinEmitter", f"{_DENSE}, k_pack=None, is_m_first=False, {_MFMA}", "rocm", "MFMA"),
    (
        "MatrixCorePreshuffleIntrinEmitter",
        f"{_DENSE}, k_pack=None, is_m_first=False, a_preshuffle=False, {_MFMA}",
        "rocm",
        "MFMA on operands that were reordered beforehand",
    ),
    (
        "WMMAIntrinEmitter",
        "a_dtype='float16', b_dtype='float16', accum_dtype='float32', a_transposed=False, b_transposed=False, "
        "block_row_warps=2, block_col_warps=2, warp_row_tiles=16, warp_col_tiles=16, chunk=16, k_pack=1, "
        "thread_var=None, target=None",
        "rocm",
        "RDNA's WMMA",
    ),
):
    _help = f"An object whose methods write out the steps of a product with {_subject}."
    TABLE.add(_name, _constructor(_name, _parameters), _help, _dialect, parameters=_parameters)

_FIELDS = "swizzle_mode, leading_byte_offset, stride_byte_offset, swizzle_atom_elems, k_atom_size"
_LAST_FIELDS = "is_k_major, slice_byte_offset=0, k_panel_elems=None"
for _names, _parameters in (
    ("WGMMADescriptorParams", f"{_FIELDS}, elems_in_bytes, {_LAST_FIELDS}"),
    ("TCGEN05DescriptorParams", f"{_FIELDS}, elem_bits, {_LAST_FIELDS}"),
    ("compute_gmma_descriptor compute_umma_descriptor", "tl_layout, buffer, transposed, micro_size_k=16, region=None"),
):
    TABLE.add(
        _names, _description, "The numbers that go into a shared operand's descriptor.", "cuda", parameters=_parameters
    )


def emitters_of(module: str) -> dict[str, object]:
    """Several of TileLang's modules each have a class of their own that is called `TensorCoreIntrinEmitter`."""
    prefix = {"wgmma_macro_generator": "WGMMA", "tcgen05_macro_generator": "TCGEN05"}.get(module, "")
    plain_emitter = members(None)[f"{prefix}TensorCoreIntrinEmitter"]
    return dict.fromkeys(("TensorCoreIntrinEmitter", "TensorCoreIntrinEmitterSM75"), plain_emitter)
