"""When names and keywords came and went, as read from the sources of TileLang 0.1.6 to 0.1.16.

Keys are the last number of a release. A post-release counts as its base, so 0.1.7 has whatever any 0.1.7.postN has.
"""

from typing import NamedTuple

FIRST_IN = {
    "T": {
        7: """
            AnyDType JITFunc PrimFunc Ref Serial Unroll Vectorized __ldg alloc_tcgen05_instr_desc
            alloc_tcgen05_smem_desc alloc_wgmma_desc annotate_restrict_buffers block_name_suffix_context break_loop
            const continue_loop double dtype empty float get_tvm_dtype half initialize_tcgen05_descriptor
            initialize_wgmma_descriptor int int4 long pdl_sync pdl_trigger ptx_mma_sm70 ptx_tcgen05_mma_ss
            ptx_tcgen05_mma_ts rng_init rng_rand rng_rand_float shfl_sync short sync_warp tcgen05_mma_arrive uint
            warp_reduce_bitand warp_reduce_bitor warp_reduce_max warp_reduce_min warp_reduce_sum warpgroup_fence_operand
        """,
        8: "access_ptr fma2 ldg128 ldg256 ldg32 ldg64 stg128 stg256 stg32 stg64",
        9: """
            CUDASourceCodeKernel abs2 activemask add2 all_sync alloc_cluster_barrier alloc_global annotate_compile_flags
            annotate_min_blocks_per_sm annotate_pass_configs any_sync async_copy ballot ballot_sync
            block_rank_in_cluster cdiv clc_get_first_ctaid_x clc_get_first_ctaid_y clc_get_first_ctaid_z clc_is_canceled
            clc_try_cancel clc_try_cancel_multicast cluster_arrive cluster_arrive_relaxed cluster_sync cluster_wait
            deallocate_tmem make_tensor_from_addr match_all_sync match_any_sync mbarrier_arrive_expect_tx min2 mul2
            ptx_arrive_cluster_barrier ptx_fence_barrier_init sub2 syncthreads_and syncthreads_count syncthreads_or
            tcgen05_after_thread_sync tcgen05_before_thread_sync tcgen05_gemm tfloat32 tma_copy tma_load_2sm transpose
            wgmma_gemm
        """,
        10: """
            bind copy_cluster im2col make_blockscaled_gemm_layout ptx_tcgen05_mma_blockscaled_ss ptx_wgmma_sp_rs
            ptx_wgmma_sp_ss sblock sblock_alloc_buffer sblock_attr tcgen05_gemm_blockscaled tcgen05_gemm_sp
            tcgen05_sf_warp_transpose tma_gather4 tma_gather4_bytes tma_scatter4 wgmma_gemm_sp
        """,
        11: """
            __ffs cummax float4_e2m1_unpacked is_f8f6f4_family is_float4 is_float4_e2m1_unpacked is_float4_e2m1fn
            named_barrier_arrive validate_gemm_ab_dtypes
        """,
        12: """
            BaseTileScheduler ClusterKernel PersistentTileScheduler __fns align_up atomic_or fast_rcp inline lds128
            lds32 lds64 meta_class sts128 sts32 sts64
        """,
        13: """
            SparseTensorCoreIntrinEmitter TCGEN05DescriptorParams TCGEN05TensorCoreIntrinEmitter TensorCoreIntrinEmitter
            TensorCoreIntrinEmitterSM120 TensorCoreIntrinEmitterWithLadderTransform WGMMADescriptorParams
            WGMMATensorCoreIntrinEmitter WGSparseTensorCoreIntrinEmitter WarpSpecialize WarpSpecializeFrame
            alloc_tcgen05_instruction_desc compute_gmma_descriptor compute_umma_descriptor extract_lane get_block_extent
            get_ldmatrix_offset get_mma_micro_size get_swizzle_layout get_thread_extent get_thread_extents
            make_mma_swizzle_layout mma_gemm_blockscaled mma_store_index_map ptx_mma_block_scale tcgen05_mma
            tcgen05_mma_blockscaled wgmma_mma
        """,
        14: """
            PartialFragment WSID WSInstr WSOpRef WSPipeline WSRole WSSchedule WSScope WSSync WSSyncKind
            annotate_ws_schedule reducer_init reducer_update ws_op
        """,
        15: """
            annotate_ws_pipeline_depth fma fmul gemm_blockscaled get_cluster_dims get_cluster_extent get_cluster_extents
            get_cluster_id get_cluster_ids get_cluster_size
        """,
        16: "annotate_host_mapped_buffers clamp_symmetric prefetch_l1 prefetch_l2 prefetchu_l1",
    },
    "tilelang": {
        7: "par_compile register_c_postproc",
        8: "build_date",
    },
    "PassConfigKey": {
        7: """
            TL_AST_PRINT_ENABLE TL_DEVICE_COMPILE_FLAGS TL_DISABLE_DATA_RACE_CHECK TL_ENABLE_VECTORIZE_PLANNER_VERBOSE
            TL_LAYOUT_VISUALIZATION_ENABLE TL_LAYOUT_VISUALIZATION_FORMATS
        """,
        8: """
            TL_DISABLE_LOOP_UNSWITCHING TL_DISABLE_OUT_OF_BOUND_WARNING TL_ENABLE_LOWER_LDGSTG
            TL_ENABLE_LOWER_LDGSTG_PREDICATED TL_LOOP_UNSWITCHING_ALLOW_NON_TRIVIAL_ELSE
            TL_SIMPLIFY_APPLY_CONSTRAINTS_TO_BOOLEAN_BRANCHES TL_SIMPLIFY_CONVERT_BOOLEAN_TO_AND_OF_ORS
            TL_SIMPLIFY_ENABLE_LET_INLINE TL_SIMPLIFY_PROPAGATE_KNOWNS_TO_PROVE_CONDITIONAL
            TL_SIMPLIFY_PROPAGATE_KNOWNS_TO_SIMPLIFY_EXPRESSIONS TL_SIMPLIFY_TRANSITIVELY_PROVE_INEQUALITIES
        """,
        9: "TL_DUMP_IR_DIR TL_ENABLE_ASYNC_COPY TL_ENABLE_DUMP_IR",
        10: "TL_DISABLE_PRELOWER_SEMANTIC_CHECK TL_DISABLE_SHARED_MEMORY_REUSE",
        11: "TL_IF_STMT_BINDING_INLINE_REPLAYABLE_BINDS",
        13: "TL_PASS_PROFILE TL_PASS_PROFILE_THRESHOLD_MS",
        14: """
            TL_DISABLE_BUFFER_INIT_CHECK TL_EMIT_LINE_DIRECTIVES TL_ENABLE_FP32X2_REDUCTION
            TL_ENABLE_REDUCER_PLAN_VERBOSE TL_LAYOUT_COST_MODEL TL_REDUCER_FORCE_BASELINE
        """,
        15: "TL_ENABLE_AUTO_SCHEDULE TL_ENABLE_AUTO_WARP_SPECIALIZATION",
        16: "ARITH_Z3_RLIMIT TL_CPU_PARALLEL TL_CPU_PARALLEL_MIN_TRIP TL_CUDA_COMPILER",
    },
}

LAST_IN = {
    "T": {
        6: "Callable Dict Optional Union annotate_padding initialize_descriptor persistent pipeline",
        7: "LazyJITFunc PrimFuncCreater create_list_of_mbarrier dyn get_mbarrier v2",
        8: "fadd2 fmul2 gemm_v1 gemm_v2",
        9: "LetStmt allocate_const block block_attr gemm_sp_v2 realize",
        11: "check_hip_availability",
        12: """
            BarrierType BufferLikeType BufferLikeTypeTuple BufferRegion DType DataType T builder convert
            ds_read_tr16_b64 ds_read_tr8_b64 functools get_buffer_region_from_load make_filled_simdgroup_matrix print_op
            retrieve_buffer_and_offset retrieve_ptr simdgroup_load simdgroup_multiply_accumulate simdgroup_store tirx
            tvm tvm_mfma tvm_mfma_store tvm_rdna_wmma tvm_rdna_wmma_store
        """,
        13: "tvm_check_return",
        14: "sync_global",
    },
    "tilelang": {
        6: "PackageNotFoundError version",
        7: "TqdmLoggingHandler lazy_jit primitives tqdm",
        11: "clear_cache",
        12: "common intrinsics quantize",
        14: "get_windows_runtime_dll_dirs runtime_dll_dirs",
    },
    "PassConfigKey": {
        7: "TL_DISABLE_DYNAMIC_TAIL_SPLIT TL_DISABLE_FAST_MATH TL_DYNAMIC_ALIGNMENT",
        11: "TL_ENABLE_PTXAS_VERBOSE_OUTPUT",
    },
}

KEYWORDS_FIRST_IN = {
    7: """
        Parallel.loop_layout copy.loop_layout device_assert.no_stack_info ptx_cp_async.predicate serial.step
        unroll.explicit unroll.step unroll.unroll_factor
    """,
    9: """
        Kernel.cluster_dims Parallel.prefer_async mbarrier_arrive.cta_id ptx_tcgen05_mma_ss.enable_2cta
        ptx_tcgen05_mma_ts.enable_2cta reduce_absmax.nan_propagate reduce_max.nan_propagate reduce_min.nan_propagate
        shfl_down.mask shfl_down.width shfl_up.mask shfl_up.width shfl_xor.mask shfl_xor.width
        tcgen05_mma_arrive.arrive_2cta tma_store_wait.count
    """,
    10: """
        Assert.error_kind finalize_reducer.batch gemm_sp.transpose_E reduce.batch reduce_absmax.batch
        reduce_abssum.batch reduce_bitand.batch reduce_bitor.batch reduce_bitxor.batch reduce_max.batch reduce_min.batch
        reduce_sum.batch round.rounding_mode
    """,
    11: """
        cast.rbits cast.round cast.sat copy.prefer_instruction tma_copy.leader_scope_threads tma_store_wait.read
    """,
    13: "PersistentTileScheduler.name",
    14: "finalize_reducer.dst tma_copy.cluster_mask",
    15: "Persistent.num_stages StridedTensor.data view.strides",
    16: "ClusterKernel.name Kernel.name",
}

RENAMED = {
    "annotate_padding": "annotate_safe_value",
    "block": "sblock",
    "block_attr": "sblock_attr",
    "fadd2": "add2",
    "fmul2": "mul2",
    "DataType": "dtype",
    "gemm_sp_v2": "gemm_sp",
    "gemm_v1": "gemm",
    "gemm_v2": "gemm",
    "initialize_descriptor": "initialize_wgmma_descriptor",
    "lazy_jit": "jit",
    "sync_global": "sync_grid",
}
"""Dropped names whose successor takes the same calls."""

INSTEAD = {
    "create_list_of_mbarrier": "Use `T.alloc_barrier`.",
    "get_mbarrier": "Index the result of `T.alloc_barrier`.",
    "dyn": "Use `T.dynamic` or `T.const`.",
    "LetStmt": "Assign to a name, or use `T.bind`.",
    "intrinsics": "Use `tilelang.cuda.intrinsics` or `tilelang.rocm.intrinsics`.",
    "TL_DISABLE_FAST_MATH": "Fast math is off unless `TL_ENABLE_FAST_MATH` is set.",
    "gemm.k_pack": "Only `tilelang.rocm.language` has it now.",
    "gemm.wg_wait": "Use `T.wgmma_gemm` and `T.wait_wgmma`.",
    "Kernel.is_cpu": "Use `tilelang.cpu.language`.",
    "Pipelined.group": "Remove it; `order` and `stage` still set the schedule.",
    "Pipelined.sync": "Remove it; `order` and `stage` still set the schedule.",
}
"""What to do about other dropped names and keywords."""


class OldSignature(NamedTuple):
    last: int
    parameters: str
    """`old>new` marks one that was renamed. One that is gone had no effect on the result."""
    understood: bool = True
    """If not, a call in this form means something else than today's."""


_GEMM = "transpose_B=, policy=, clear_accum=, k_pack="
_REDUCE = (OldSignature(9, "buffer, out, dim=, clear=, nan_propagate="),)
_SHUFFLE = (OldSignature(8, "value, offset>delta"),)

OLD_SIGNATURES = {
    "Kernel": (OldSignature(11, "*blocks, threads=, cluster_dims=, is_cpu=, prelude="),),
    "Pipelined": (OldSignature(14, "start, stop=, num_stages=, order=, stage=, sync=, group=, annotations="),),
    "copy": (
        OldSignature(7, "src, dst, coalesced_width=, disable_tma=, eviction_policy=, annotations=, loop_layout="),
    ),
    "gemm": (
        OldSignature(14, f"A, B, C, transpose_A=, {_GEMM}, mbar=, annotations="),
        OldSignature(8, f"A, B, C, transpose_A=, {_GEMM}, wg_wait=, mbar="),
    ),
    "gemm_sp": (
        OldSignature(14, f"A_sparse, E, B, C, transpose_A=, transpose_E=, {_GEMM}, wg_wait=, annotations="),
        OldSignature(9, f"A_sparse, E, B, C, transpose_A=, {_GEMM}, wg_wait=, transpose_E="),
    ),
    "reduce": (OldSignature(14, "buffer, out, reduce_type, dim, clear, batch=, nan_propagate=, annotations="),),
    **dict.fromkeys(("reduce_max", "reduce_min", "reduce_absmax"), _REDUCE),
    "finalize_reducer": (OldSignature(13, "reducer, batch="),),
    "address_of": (OldSignature(13, "buffer_load>obj"),),
    "cast": (OldSignature(10, "src>value, dtype"),),
    "alloc_buffer": (OldSignature(9, "shape, dtype=, data=, strides=, elem_offset=, scope=, **layout"),),
    "allocate": (OldSignature(9, "extents, dtype, scope=, condition=, annotations=", understood=False),),
    "alloc_descriptor": (OldSignature(6, "dtype=, scope="),),
    **dict.fromkeys(("shfl_up", "shfl_down", "shfl_xor"), _SHUFFLE),
    "shfl_sync": (OldSignature(8, "mask, value, srcLane, width="),),
    "PersistentTileScheduler": (
        OldSignature(
            12,
            "prefix>name, num_m_tiles, num_n_tiles, num_workers=, swizzle_size=, column_major=, cluster_size=, "
            "stateful=",
        ),
    ),
    "tcgen05_mma_arrive": (OldSignature(7, "mbar_ptr>mbar"),),
    # Barriers went by number, and these instructions took other operands.
    **{
        name: (OldSignature(last, "*args, **keywords", understood=False),)
        for last, names in {
            7: "barrier_arrive barrier_wait mbarrier_arrive mbarrier_wait_parity mbarrier_expect_tx "
            "cp_async_barrier_noinc ptx_wgmma_rs",
            8: "ptx_cp_async ptx_ldmatrix tma_store_wait",
            10: "tcgen05_gemm_blockscaled ptx_tcgen05_mma_blockscaled_ss",
        }.items()
        for name in names.split()
    },
}
"""Newest first."""
