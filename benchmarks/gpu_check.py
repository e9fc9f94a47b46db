"""Checks our generated code against real TileLang's on a GPU: the same results, and clean sanitizer runs.

    python -m benchmarks.gpu_check [PART | FOLDER ...] [--only NAME ...] [--targets T ...] [--jobs N] [--json FILE]

The parts are `ladder`, `own`, `casts`, `products`, `random`, `library`, `examples` and `sanitizer`. For `products`,
`random` and folders, TileLang is asked only where the interpreter disagrees with our result. `--targets` chooses our
code; TileLang always compiles for the GPU at hand. A kernel that a target cannot take "fails in our analysis".
It exits 1 if any result differs, any of our kernels faults, or the sanitizer complains.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks import corpus_files
from benchmarks.gpu_cases import Case, benchmark_parser, compare_all, prepare, rung_case
from benchmarks.gpu_kernels import cases_below, cast_cases, own_cases, product_cases, random_cases
from benchmarks.ladder import LADDER
from benchmarks.library_arguments import library_rungs
from tile_compiler.targets import TARGETS
from tile_lsp.process import Message
from tile_lsp.run.gpu import Gpu
from tile_lsp.run.inputs import generate
from tile_lsp.run.launching import Loaded
from tile_lsp.run.nvrtc import compile_cuda

PARTS = ("ladder", "own", "casts", "products", "random", "library", "examples", "sanitizer")

_SANITIZER_SECONDS = 60
_FAILURES = ("DIFFERENT", "UNCLEAN", "failed in our compiler", "failed in our kernel")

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


def _small_cases() -> list[Case]:
    return [case.changed(**_SMALL.get(case.name, {})) for case in (*map(rung_case, LADDER), *own_cases())]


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
    row = {"name": f"{name} {tool}", "target": target}
    try:
        done = subprocess.run(
            [*command, "-m", "benchmarks.gpu_check", "--launch", name, "--targets", target],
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


def _cases_of(part: str, folder: str, jobs: int) -> Iterable[Case]:
    sources: dict[str, Callable[[], Iterable[Case]]] = {
        "ladder": lambda: map(rung_case, LADDER),
        "own": own_cases,
        "casts": lambda: cast_cases(folder),
        "products": lambda: product_cases(folder),
        "random": lambda: random_cases(folder),
        "library": lambda: (rung_case(rung)._replace(name=f"{rung.file}:{rung.name}") for rung in library_rungs()),
        "examples": lambda: cases_below(corpus_files.tilelang_source() / "examples", jobs),
    }
    if part in PARTS:
        return sources.get(part, list)()
    return [case._replace(trust_interpreter=True) for case in cases_below(Path(part).resolve(), jobs)]


def _rows(
    parts: list[str], only: list[str], targets: list[str], jobs: int, timed: bool
) -> Iterator[tuple[str, Message]]:
    def chosen(cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if not only or case.name in only]

    with tempfile.TemporaryDirectory() as folder:
        cases = {case.name: (part, case) for part in parts for case in chosen(_cases_of(part, folder, jobs))}
        for row in compare_all([case._replace(target=t) for t in targets for _, case in cases.values()], jobs, timed):
            yield cases[row["name"]][0], row
    if "sanitizer" in parts:
        names = [case.name for case in chosen(_small_cases())]
        runs = [(name, tool, target) for target in targets for tool in ("racecheck", "memcheck") for name in names]
        with ThreadPoolExecutor(jobs) as pool:
            yield from (("sanitizer", row) for row in pool.map(lambda run: _sanitize(*run), runs))


def main() -> int:
    parser = benchmark_parser(__doc__, PARTS, os.cpu_count() or 1)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=["sm_90a", "sm_89", "sm_80"], metavar="T")
    parser.add_argument("--time", action="store_true", help="add both compilers' times to the rows of `--json`")
    parser.add_argument("--launch", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.launch:
        _launch_once(arguments.launch, *arguments.targets)
        return 0
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.setdefault("TILELANG_DISABLE_CACHE", "0")  # its code is the same for each of our targets
    counts: Counter[tuple[str, str]] = Counter()
    finished = False
    with open(arguments.json, "w") as log, suppress(KeyboardInterrupt):
        for part, row in _rows(arguments.parts, arguments.only, arguments.targets, arguments.jobs, arguments.time):
            where = f"{part:10} {row.get('target', ''):7}"
            counts[where, row["status"]] += 1
            print(json.dumps({"part": part, **row}), file=log, flush=True)
            print(f"{where}{row['name']:50} {row['status']}: {' '.join(row['detail'].split())[-150:]}", flush=True)
        finished = True
    if not finished:
        print("Interrupted: these counts are incomplete.")
    print(*(f"{where}{count:4} {status}" for (where, status), count in sorted(counts.items())), sep="\n", flush=True)
    return int(not finished or any(status in _FAILURES for _, status in counts))


if __name__ == "__main__":
    sys.exit(main())
