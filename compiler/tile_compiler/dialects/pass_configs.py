"""`tilelang.PassConfigKey`: each member stands for its string key."""

_REGULAR = """
disable_buffer_init_check disable_data_race_check disable_prelower_semantic_check disable_warp_specialized
enable_auto_schedule enable_auto_warp_specialization enable_fast_math ptxas_register_usage_level cuda_compiler
device_compile_flags emit_line_directives config_index_bitwidth enable_reducer_plan_verbose layout_cost_model
reducer_force_baseline disable_tma_lower disable_vectorize_256 enable_fp32x2_reduction enable_async_copy
enable_lower_ldgstg enable_lower_ldgstg_predicated enable_vectorize_planner_verbose disable_wgmma
debug_merge_shared_memory_allocations enable_aggressive_shared_memory_merge disable_shared_memory_reuse
disable_shuffle_elect disable_loop_unswitching loop_unswitching_allow_non_trivial_else
if_stmt_binding_inline_replayable_binds disable_thread_storage_sync cpu_parallel cpu_parallel_min_trip
force_let_inline ast_print_enable layout_visualization_enable layout_visualization_formats
storage_rewrite_detect_inplace disable_out_of_bound_warning enable_dump_ir pass_profile pass_profile_threshold_ms
"""
_IRREGULAR = {
    "ARITH_Z3_RLIMIT": "arith.z3_rlimit",
    "TL_SIMPLIFY": "tl.Simplify",
    "TL_SIMPLIFY_TRANSITIVELY_PROVE_INEQUALITIES": "transitively_prove_inequalities",
    "TL_SIMPLIFY_CONVERT_BOOLEAN_TO_AND_OF_ORS": "convert_boolean_to_and_of_ors",
    "TL_SIMPLIFY_APPLY_CONSTRAINTS_TO_BOOLEAN_BRANCHES": "apply_constraints_to_boolean_branches",
    "TL_SIMPLIFY_PROPAGATE_KNOWNS_TO_PROVE_CONDITIONAL": "propagate_knowns_to_prove_conditional",
    "TL_SIMPLIFY_PROPAGATE_KNOWNS_TO_SIMPLIFY_EXPRESSIONS": "propagate_knowns_to_simplify_expressions",
    "TL_SIMPLIFY_ENABLE_LET_INLINE": "enable_simplify_let_inline",
    "TL_DISABLE_SAFE_MEMORY_ACCESS": "tl.disable_safe_memory_legalize",
    "TIR_ENABLE_EQUIV_TERMS_IN_CSE": "tir.enable_equiv_terms_in_cse_tir",
    "TIR_DISABLE_CSE": "tirx.disable_cse_tir",
    "TIR_SIMPLIFY": "tirx.Simplify",
    "TIR_DISABLE_STORAGE_REWRITE": "tirx.disable_storage_rewrite",
    "TIR_DISABLE_VECTORIZE": "tirx.disable_vectorize",
    "TIR_USE_ASYNC_COPY": "tirx.use_async_copy",
    "TIR_ENABLE_DEBUG": "tirx.enable_debug",
    "TIR_MERGE_STATIC_SMEM": "tirx.merge_static_smem",
    "TIR_ADD_LOWER_PASS": "tirx.add_lower_pass",
    "TIR_NOALIAS": "tirx.noalias",
    "CUDA_KERNELS_OUTPUT_DIR": "cuda.kernels_output_dir",
    "TL_DUMP_IR_DIR": "tl.dump_ir_path",
}
_ASCEND = "ascend_auto_sync ascend_memory_planning ascend_auto_cv_combine"


def option_key(member: str) -> str:
    """The key of a member whose name follows the usual pattern."""
    return "tl." + member.removeprefix("TL_").lower()


def _keys(options: str) -> dict[str, str]:
    return {f"TL_{option.upper()}": option_key(option) for option in options.split()}


PASS_CONFIG_KEYS = _keys(_REGULAR) | _IRREGULAR
ASCEND_PASS_CONFIG_KEYS = _keys(_ASCEND) | {"TL_ASCEND_AUTO_CV_SYNC": "tl.ascend_auto_cross_core_sync"}
"""What tilelang-ascend adds."""
