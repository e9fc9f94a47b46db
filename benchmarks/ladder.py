"""The ladder: twenty corpus kernels, from an elementwise add to attention, with fixed arguments."""

import ast
from pathlib import Path
from typing import NamedTuple

from benchmarks import corpus_files


class Rung(NamedTuple):
    name: str
    file: str
    function: str
    call: str
    """Keyword arguments, as Python text."""

    @property
    def path(self) -> Path:
        in_library = self.file.startswith("tile_kernels/")
        return (corpus_files.tile_kernels() if in_library else corpus_files.tilelang_source()) / self.file

    @property
    def arguments(self) -> dict[str, str]:
        """As `--arg` takes them."""
        call = ast.parse(f"f({self.call})", mode="eval").body
        assert isinstance(call, ast.Call)
        return {str(keyword.arg): ast.unparse(keyword.value) for keyword in call.keywords}


LADDER = (
    Rung(
        "elementwise",
        "examples/elementwise/example_elementwise_add.py",
        "elementwise_add",
        "M=1024, N=1024, block_M=32, block_N=32, in_dtype=T.float32, out_dtype=T.float32, threads=128",
    ),
    Rung("rms_norm", "examples/norm/rms_norm.py", "rms_norm", "M=8192, N=8192, blk_m=1"),
    Rung("softmax", "examples/online_softmax/online_softmax.py", "softmax_kernel", "X=None, BLOCK_M=1, BLOCK_N=8192"),
    Rung(
        "gemv",
        "examples/gemv/example_gemv.py",
        "splitk_gemv_vectorized",
        "N=1024, K=1024, BLOCK_N=2, reduce_threads=32",
    ),
    Rung(
        "gemm",
        "examples/gemm/example_gemm.py",
        "matmul",
        "M=1024, N=1024, K=1024, block_M=128, block_N=128, block_K=32",
    ),
    Rung(
        "gemm_fp8",
        "examples/gemm_fp8/example_tilelang_gemm_fp8.py",
        "matmul",
        "M=1024, N=1024, K=1024, block_M=128, block_N=128, block_K=64, dtype=T.float8_e4m3fn",
    ),
    Rung(
        "dequant_w4a8",
        "examples/dequantize_gemm/example_dequant_gemm_w4a8.py",
        "matmul_int8xint4",
        "M=128, N=256, K=256, in_dtype='int8', out_dtype='int32', accum_dtype='int32'",
    ),
    Rung(
        "splitk",
        "examples/gemm_splitk/example_tilelang_gemm_splitk.py",
        "matmul",
        "M=1024, N=1024, K=1024, block_M=128, block_N=128, block_K=32, split_k=4",
    ),
    Rung(
        "conv",
        "examples/convolution/example_convolution.py",
        "convolution",
        "N=128, C=128, H=64, W=64, F=128, K=3, S=1, D=1, P=1, block_M=64, block_N=128, block_K=32, num_stages=3, "
        "threads=256",
    ),
    Rung(
        "attn_fwd",
        "examples/flash_attention/example_mha_fwd_bshd.py",
        "flashattn",
        "batch=8, heads=32, seq_len=4096, dim=128, is_causal=False, block_M=128, block_N=128, num_stages=1, "
        "threads=128",
    ),
    Rung(
        "attn_bwd",
        "examples/flash_attention/example_mha_bwd_bshd.py",
        "flashattn_bwd",
        "batch=8, heads=32, seq_len=1024, dim=64, is_causal=False, block_M=64, block_N=64",
    ),
    Rung(
        "gqa_decode",
        "examples/flash_decoding/example_gqa_decode.py",
        "flashattn",
        "batch=1, heads=32, groups=8, seqlen_kv=8192, dim=128, block_N=128, block_H=64, num_split=8, num_stages=2,"
        " threads=128",
    ),
    Rung(
        "mla_decode",
        "examples/deepseek_mla/example_mla_decode.py",
        "flashattn",
        "batch=1, heads=128, kv_head_num=1, seqlen_kv=8192, dim=512, pe_dim=64, block_N=64, block_H=64, "
        "num_split=1, softmax_scale=576**-0.5",
    ),
    Rung(
        "linear_attn",
        "examples/linear_attention/example_linear_attn_fwd.py",
        "tl_fused_chunk_fwd_kernel",
        "B=1, S=512, H=16, DK=128, DV=128",
    ),
    Rung("topk", "examples/topk/example_topk.py", "tl_topk", "M=320, N=128, topk=6, blk_m=64"),
    Rung(
        "cast_fp8", "examples/cast/example_per_token_cast_to_fp8.py", "per_token_cast_to_fp8", "M=8192, N=8192, blk_m=8"
    ),
    Rung(
        "moe_routed",
        "examples/fusedmoe/example_fusedmoe_tilelang.py",
        "moe_forward_tilelang_routed",
        "dhidden=7168, dexpert=2048, n_routed_experts=8, dtype=T.float16, group_sum=32768, group_count=8",
    ),
    Rung("tk_topk_gate", "tile_kernels/moe/topk_gate_kernel.py", "get_topk_gate_kernel", "num_experts=256, num_topk=8"),
    Rung(
        "tk_sinkhorn",
        "tile_kernels/mhc/sinkhorn_kernel.py",
        "_mhc_sinkhorn_fwd",
        "hidden_size=4, token_block_size=1, repeat=10, eps=1e-6",
    ),
    Rung(
        "tk_cast",
        "tile_kernels/quant/per_token_cast_kernel.py",
        "get_per_token_cast_kernel",
        "hidden=7168, token_stride=7168, in_config=CastInputConfig(torch_dtype=torch.bfloat16, with_sf=False), "
        "out_config=get_cast_output_config('e4m3', (1, 128))",
    ),
)
