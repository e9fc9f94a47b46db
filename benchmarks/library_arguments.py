"""Arguments for every kernel of tile-kernels, which calls none of them with constants.

    python -m benchmarks.library_arguments [--tilelang]

prints how far each kernel gets with them, and with `--tilelang` whether real TileLang accepts them too.
"""

import argparse
import ast
from contextlib import ExitStack

from benchmarks import corpus_files
from benchmarks.ladder import Rung
from benchmarks.oracle import oracle, rung_call
from tile_compiler.lowering import lower
from tile_compiler.targets import TARGETS
from tile_lsp.workspace.analysis import Request, Workspace

_BY_NAME = {
    **dict.fromkeys(("hidden", "hidden_size", "token_stride", "k_stride_h", "rms_group_size", "n"), "4096"),
    **dict.fromkeys(("hc_mult", "mhc_mult", "mhc", "n_splits", "num_topk_groups"), "4"),
    **dict.fromkeys(("eps", "rms_eps", "mhc_pre_eps", "mhc_sinkhorn_eps"), "1e-6"),
    **dict.fromkeys(("k_stride_s", "v_stride_s"), "16384"),
    **dict.fromkeys(("num_experts", "num_routed_experts"), "256"),
    **dict.fromkeys(("num_topk", "num_groups"), "8"),
    **dict.fromkeys(("repeat", "sinkhorn_repeat", "swiglu_clamp_value"), "10"),
    **dict.fromkeys(("mhc_mult3", "m"), "24"),
    **dict.fromkeys(("token_block_size", "num_experts_per_group", "num_persistent_blocks"), "32"),
    **dict.fromkeys(("num_per_channels", "alignment"), "128"),
    **dict.fromkeys(("num_layers", "num_post", "num_topk_sum"), "2"),
    **dict.fromkeys(("in_dtype", "out_dtype", "dtype"), "T.bfloat16"),
    **dict.fromkeys(("with_weights", "with_weight", "use_clamp", "count_clamp"), "True"),
    "num_sms": "132",
    "num_groups_aligned": "64",
    "n_rms_group": "1",
    "scalar": "0.015625",
    "mhc_post_mult_value": "2.0",
    "scoring_type": "0",
    "shape_x_mod_128": "0",
    "shape_y_mod_128": "0",
    "x_dtype": "T.float8_e4m3fn",
    "sf_dtype": "T.float32",
    "in_config": "CastInputConfig(torch_dtype=torch.bfloat16, with_sf=False)",
    "out_config": "get_cast_output_config('e4m3', (1, 128))",
}
"""A required argument that is not listed is a flag, and gets False."""

_PER_CHANNEL = {"out_config": "get_cast_output_config('e4m3', (128, 1))"}
_SINKHORN = {"hidden_size": "4", "token_block_size": "1"}
_BY_FUNCTION = {
    "_mhc_sinkhorn_fwd": _SINKHORN,
    "_mhc_sinkhorn_bwd": {**_SINKHORN, "token_block_size": "32"},
    "get_mask_indices_by_tp_kernel": {"dtype": "T.int64"},
    "get_cast_back_e5m6_kernel": {"in_config": "CastInputConfig(torch_dtype=torch.uint32, sf_block=(1, 4096))"},
    "get_cast_back_kernel": {"in_config": "CastInputConfig(torch_dtype=torch.float8_e4m3fn, sf_block=(1, 128))"},
    "get_per_block_cast_kernel": {"out_config": "get_cast_output_config('e4m3', (128, 128))"},
    "get_per_block_cast_lossless_kernel": {
        "in_config": "CastInputConfig(torch_dtype=torch.int8, sf_block=(1, 32))",
        "out_config": "get_cast_output_config('e4m3', (128, 128))",
    },
    "get_per_channel_cast_and_transpose_kernel": _PER_CHANNEL,
    "get_per_channel_cast_fused_kernel": _PER_CHANNEL,
    "get_swiglu_forward_and_per_channel_cast_and_transpose_kernel": _PER_CHANNEL,
    "get_per_token_cast_to_e5m6_kernel": {
        "out_config": "get_cast_output_config('e5m6', (1, 4096), custom_clamp_min_value=1e-4)"
    },
}


def _is_factory(node: ast.FunctionDef) -> bool:
    inner = (each for each in ast.walk(node) if isinstance(each, ast.FunctionDef))
    return any("prim_func" in ast.unparse(decorator) for each in inner for decorator in each.decorator_list)


def library_rungs() -> list[Rung]:
    root, rungs = corpus_files.tile_kernels(), []
    for path in sorted(root.rglob("*.py")):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.FunctionDef) and _is_factory(node):
                values = {**_BY_NAME, **_BY_FUNCTION.get(node.name, {})}
                required = node.args.args[: len(node.args.args) - len(node.args.defaults)]
                call = ", ".join(f"{argument.arg}={values.get(argument.arg, 'False')}" for argument in required)
                rungs.append(Rung(node.name, path.relative_to(root).as_posix(), node.name, call))
    return rungs


def _our_status(rung: Rung) -> tuple[str, str]:
    analysis = Workspace().analyse(str(rung.path), Request(rung.function, rung.arguments, TARGETS["sm_90a"]))
    compilation = analysis.kernels_named(rung.function)[0].compilations[0]
    lowered = lower(compilation)
    return ("error", compilation.errors[0].message) if compilation.errors else (lowered.status, lowered.reason or "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tilelang", action="store_true")
    rungs, lowered, accepted = library_rungs(), 0, 0
    with ExitStack() as cleanup:
        tilelang = cleanup.enter_context(oracle()) if parser.parse_args().tilelang else None
        for rung in rungs:
            status, reason = _our_status(rung)
            answer = tilelang.lower(rung_call(rung)) if tilelang else None
            lowered += status == "lowered"
            accepted += bool(answer and answer.status != "error")
            refusal = f"; TileLang refuses: {answer.message[:200]}" if answer and answer.status == "error" else ""
            print(f"{rung.name}: {status} {reason}{refusal}", flush=True)
    print(f"{lowered} of {len(rungs)} lowered" + (f"; TileLang accepts {accepted}" if tilelang else ""))


if __name__ == "__main__":
    main()
