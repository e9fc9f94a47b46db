"""The names of `tilelang.language`, by subject. Each module has a `TABLE` (see `definition`)."""

MODULES = (
    "tensors",
    "launch",
    "loops",
    "allocation",
    "transfers",
    "products",
    "arithmetic",
    "reductions",
    "annotations",
    "math",
    "atomics",
    "warps",
    "synchronisation",
    "layouts",
    "pointers",
    "packed_products",
    "schedules",
    "ws_schedules",
    "tvm_nodes",
    "tvm_builder",
    "instructions",
    "emitters",
)
"""In the order that they are searched and imported, so that a plain kernel loads only the first few."""

_SUBMODULES = """
annotations atomic builtin cluster common copy_op customize dtypes eager experimental fill_op fp8 frame gemm_op
intrinsics kernel logical loop math math_intrinsics meta overrides pdl prefetch proxy random reduce_op scan_op
symbolics tile_schedule tir utils warp_specialize warpgroup
"""
SUBMODULES = frozenset(_SUBMODULES.split())
"""Which Python makes attributes of `T` once they are imported."""

ELSEWHERE = {
    "maximum": "max",
    "minimum": "min",
    "dot": "gemm",
    "matmul": "gemm",
    "sum": "reduce_sum",
    "program_id": "get_block_binding",
    "range": "serial",
    "static_range": "unroll",
    "syncthreads": "sync_threads",
    "barrier": "sync_threads",
    "zero": "clear",
    "inf": "infinity",
}
"""Names from Triton, CUDA and NumPy, and what to write instead."""
