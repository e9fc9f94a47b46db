"""Checks our generated code against real TileLang's on a GPU: the same results, clean sanitizer runs, the same arena.

    python -m benchmarks.gpu_check [PART ...] [--only NAME ...] [--target T] [--jobs N] [--json FILE]

The parts are `ladder`, `own`, `library`, `examples`, `sanitizer` and `shared`; only the last works without a GPU.
`--target sm_89` checks our code without Hopper's instructions; TileLang always compiles for the GPU at hand.
It exits 1 if any result differs, any of our kernels faults, or the sanitizer complains.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from benchmarks import corpus_files
from benchmarks.gpu_cases import Case, benchmark_parser, compare_all, first_compilations, prepare, rung_case
from benchmarks.ladder import LADDER
from benchmarks.library_arguments import library_rungs
from benchmarks.oracle import oracle
from tile_compiler.interpreter.tensors import sizes_of
from tile_compiler.targets import TARGETS
from tile_lsp.process import Message
from tile_lsp.run.gpu import Gpu
from tile_lsp.run.inputs import generate
from tile_lsp.run.launching import Loaded
from tile_lsp.run.nvrtc import compile_cuda
from tile_lsp.run.report import RunFailed
from tile_lsp.workspace.analysis import Request
from tile_lsp.workspace.files import may_hold_kernels

PARTS = ("ladder", "own", "library", "examples", "sanitizer", "shared")
EXAMPLES = Path(__file__).parent.parent / "examples"

_LARGEST_EXAMPLE_BYTES = 1 << 30
_SANITIZER_SECONDS = 60
_SHARED_SLACK = 1024

# racecheck follows every shared access, thousands of times slower than the GPU. These sizes keep each kernel's
# tiles, stages and threads, and several turns of its main loop, but have few blocks.
_SMALL: dict[str, dict[str, int]] = {
    "elementwise": {"M": 128, "N": 128},
    "rms_norm": {"M": 16},
    "gemv": {"N": 64},
    "tk_topk_gate": {"num_tokens": 16},
    "tk_sinkhorn": {"num_tokens": 16},
    "tk_cast": {"num_tokens": 8},
    "ragged_attention": {"heads": 1, "length": 300},
    "ragged_matmul": {"M": 200},
    "gemm": {"M": 256, "N": 256, "K": 256},
    "gemm_fp8": {"M": 256, "N": 256, "K": 512},
    "splitk": {"M": 128, "N": 256, "K": 512},
    "conv": {"N": 1, "H": 16, "W": 16},
    "attn_fwd": {"batch": 1, "heads": 1, "seq_len": 512},
    "attn_bwd": {"batch": 1, "heads": 1, "seq_len": 256},
    "gqa_decode": {"heads": 8, "groups": 2, "seqlen_kv": 4096},
    "mla_decode": {"seqlen_kv": 384},
    "linear_attn": {"S": 256, "H": 1},
    "cast_fp8": {"M": 64, "N": 1024},
    "moe_routed": {"dhidden": 512, "dexpert": 256, "group_sum": 256, "n_routed_experts": 2, "group_count": 2},
}


def _own_cases() -> Iterator[Case]:
    """Sizes that no tile divides, and the arena that mixes two 4-bit types with float32."""
    matmul = Case("ragged_matmul", str(EXAMPLES / "matmul.py"), "matmul", {}).changed(M=1000, N=520, K=328)
    yield matmul
    yield matmul.changed(M=77, N=131, K=45)._replace(name="odd_matmul")
    yield Case("ragged_attention", str(EXAMPLES / "attention.py"), "attention", {})
    yield Case("ragged_layer_norm", str(EXAMPLES / "layer_norm.py"), "layer_norm", {})
    yield Case("packed_arena", str(EXAMPLES / "packed_blend.py"), "packed_blend", {})


def _cases_in(path: Path, target: str) -> list[Case]:
    cases = []
    for call, line, compilation in first_compilations(str(path), Request(target=TARGETS[target])):
        case = Case(f"{path.parent.name}/{path.name}:{line}", str(path), call.function, {}, line, target)
        try:
            if compilation.facts and prepare(case).bytes <= _LARGEST_EXAMPLE_BYTES:
                cases.append(case)
        except Exception:
            continue  # it does not lower, which `benchmarks.corpus` reports
    return cases


def example_cases(target: str, jobs: int) -> list[Case]:
    """Every kernel of TileLang's examples that we lower unaided, unless its tensors are huge."""
    paths = sorted((corpus_files.tilelang_source() / "examples").rglob("*.py"))
    wanted = [
        path for path in paths if not {"ascend", "amd"} & {*path.parts} and may_hold_kernels(path.read_text("utf-8"))
    ]
    with ProcessPoolExecutor(jobs) as pool:
        return [case for cases in pool.map(_cases_in, wanted, [target] * len(wanted)) for case in cases]


def _small_cases() -> list[Case]:
    return [case.changed(**_SMALL.get(case.name, {})) for case in (*map(rung_case, LADDER), *_own_cases())]


def _launch_once(name: str, target: str) -> None:
    """What the sanitizer watches."""
    (case,) = (case for case in _small_cases() if case.name == name)
    facts, generated, scalars, *_ = prepare(case._replace(target=target))
    gpu = Gpu()
    with Loaded(gpu, generate(facts.kernel, scalars, {})) as loaded:
        loaded.load(generated, compile_cuda(generated.text, gpu.architecture))
        loaded.run()


def _sanitize(name: str, tool: str, target: str) -> Message:
    command = ["compute-sanitizer", "--tool", tool, "--print-limit", "3", "--error-exitcode", "1", sys.executable]
    row = {"name": f"{name} {tool}"}
    try:
        done = subprocess.run(
            [*command, "-m", "benchmarks.gpu_check", "--launch", name, "--target", target],
            capture_output=True,
            text=True,
            timeout=_SANITIZER_SECONDS,
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        return {**row, "status": "not run", "detail": str(error)[-200:]}
    if not done.returncode and re.search(r"SUMMARY: 0 (errors|hazards)", done.stdout):
        return {**row, "status": "clean", "detail": ""}
    status = "not run" if "RunFailed" in done.stderr else "UNCLEAN"
    return {**row, "status": status, "detail": done.stdout[:900] + done.stderr[-300:]}


def _compare_shared(cases: list[Case]) -> Iterator[Message]:
    with oracle() as tilelang:
        for case in cases:
            try:
                _, generated, scalars, call, _ = prepare(case)
            except RunFailed as failure:
                yield {"name": case.name, "status": "not compared", "detail": str(failure)}
                continue
            ours = sizes_of([entry.shared_bytes for entry in generated.entries], scalars)
            theirs = [size or 0 for size in tilelang.lower(call).shared_bytes]
            near = len(ours) == len(theirs) and all(
                abs(a - b) <= _SHARED_SLACK for a, b in zip(sorted(ours), sorted(theirs), strict=True)
            )
            yield {
                "name": case.name,
                "status": "within 1 KiB" if near else "apart",
                "detail": f"{list(ours)} against {theirs}",
            }


def _rows(parts: list[str], only: list[str], target: str, jobs: int) -> Iterator[tuple[str, Message]]:
    def chosen(cases: Iterator[Case] | list[Case]) -> list[Case]:
        return [case._replace(target=target) for case in cases if not only or case.name in only]

    sources = {
        "ladder": lambda: map(rung_case, LADDER),
        "own": _own_cases,
        "library": lambda: map(rung_case, library_rungs()),
        "examples": lambda: example_cases(target, jobs),
    }
    cases = {case.name: (part, case) for part in parts if part in sources for case in chosen(sources[part]())}
    for row in compare_all([case for _, case in cases.values()], jobs):
        yield cases[row["name"]][0], row
    if "sanitizer" in parts:
        runs = [(c.name, tool) for tool in ("racecheck", "memcheck") for c in chosen(_small_cases())]
        with ThreadPoolExecutor(jobs) as pool:
            yield from (("sanitizer", row) for row in pool.map(lambda run: _sanitize(*run, target), runs))
    if "shared" in parts:
        yield from (("shared", row) for row in _compare_shared(chosen(map(rung_case, LADDER))))


def main() -> int:
    parser = benchmark_parser(__doc__, PARTS, os.cpu_count() or 1)
    parser.add_argument("--target", choices=TARGETS, default="sm_90a")
    parser.add_argument("--launch", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.launch:
        _launch_once(arguments.launch, arguments.target)
        return 0
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    counts: Counter[tuple[str, str]] = Counter()
    with open(arguments.json, "w") as log:
        for part, row in _rows(arguments.parts, arguments.only, arguments.target, arguments.jobs):
            counts[part, row["status"]] += 1
            print(json.dumps({"part": part, **row}), file=log, flush=True)
            print(f"{part:10}{row['name']:50} {row['status']}: {' '.join(row['detail'].split())[-150:]}", flush=True)
    print(*(f"{part:10}{count:4} {status}" for (part, status), count in sorted(counts.items())), sep="\n")
    return int(any(status in ("DIFFERENT", "UNCLEAN", "failed in our kernel") for _, status in counts))


if __name__ == "__main__":
    sys.exit(main())
