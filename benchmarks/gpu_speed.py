"""Times our kernels beside real TileLang's on a GPU, and how long each takes from source to result.

    python -m benchmarks.gpu_speed [PART ...] [--only NAME ...] [--jobs N] [--json FILE]

`ladder`, `gemm` (tile sizes), `mma` (our GEMM for sm_80) and `attention` time kernels, after checking that
the two results agree. `latency` times `tile-lint run` from source to checked result against TileLang from
source to first result, with no cache on either side: cold from a new process, and warm as the
second run in a process.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

from benchmarks.gpu_cases import Case, benchmark_parser, compare_all, prepare, rung_case
from benchmarks.ladder import LADDER
from benchmarks.oracle import setup_code
from tile_compiler.interpreter.tensors import Arguments
from tile_lsp.process import Message
from tile_lsp.run.client import Runner
from tile_lsp.run.engines import Exchange
from tile_lsp.run.inputs import generate
from tile_lsp.run.job import Job

PARTS = ("ladder", "gemm", "mma", "attention", "latency")
RUNGS = {rung.name: rung_case(rung) for rung in LADDER}

# Sizes that fill an H100, where the ladder's own do not.
_FULL: dict[str, dict[str, int]] = {
    "elementwise": {"M": 8192, "N": 4096},
    "gemv": {"N": 8192, "K": 8192},
    "gemm": {"M": 4096, "N": 4096, "K": 4096},
    "gemm_fp8": {"M": 4096, "N": 4096, "K": 4096},
    "dequant_w4a8": {"M": 4096, "N": 4096, "K": 4096},
    "splitk": {"M": 2048, "N": 2048, "K": 8192},
    "gqa_decode": {"batch": 8},
    "mla_decode": {"batch": 66, "seqlen_kv": 2048},
    "linear_attn": {"B": 4, "S": 2048},
    "topk": {"M": 65536},
    "moe_routed": {"group_sum": 8192},
    "tk_topk_gate": {"num_tokens": 32768},
    "tk_sinkhorn": {"num_tokens": 32768},
    "tk_cast": {"num_tokens": 8192},
}
_TILES = (
    *((128, 128, k, stages, 128) for k, stages in ((32, 3), (64, 2), (64, 3), (64, 4))),
    *((m, n, 64, 3, 256) for m, n in ((128, 256), (256, 128), (128, 128))),
    *((m, n, 64, 3, 128) for m, n in ((64, 64), (64, 128), (128, 64), (64, 256))),
    (128, 256, 32, 4, 256),
    (128, 256, 64, 4, 256),
)

_STARTING = threading.Semaphore(2)
"""Processes that create a CUDA context at the same moment wait for each other, so the starts are staggered."""

_FIRST_RESULT = """
import json, sys, time
from tile_lsp.upstream.guest.running import Bound, compile_kernel
request = json.load(sys.stdin)
for _ in range(2):
    Bound(compile_kernel(request), request["params"]).run()
    print("result at", time.monotonic(), flush=True)
"""


def _kernel_cases() -> Iterator[tuple[str, Case]]:
    for name, case in RUNGS.items():
        yield "ladder", case.changed(**_FULL.get(name, {}))
    matmul = Case("", os.path.join(os.path.dirname(__file__), "..", "examples", "matmul.py"), "matmul", {})
    for m, n, k, stages, threads in _TILES:
        case = matmul.changed(M=4096, N=4096, K=4096, tile_m=m, tile_n=n, tile_k=k, stages=stages, threads=threads)
        yield "gemm", case._replace(name=f"gemm_{m}x{n}x{k}_s{stages}_t{threads}")
    yield "mma", RUNGS["gemm"].changed(**_FULL["gemm"])._replace(name="gemm_mma_sync", target="sm_80")
    yield "attention", RUNGS["attn_fwd"].changed(num_stages=2, threads=256)._replace(name="attn_s2_t256")


def _our_latency(case: Case) -> Message:
    job = Job(case.path, case.function, None, case.arguments, case.target, device="cuda")
    words = [f"--kernel={case.function}", *(f"--arg={name}={value}" for name, value in case.arguments.items())]
    command = [sys.executable, "-m", "tile_lsp.cli", "run", case.path, "--device=cuda", f"--target={case.target}"]
    line = prepare(case).line
    start = time.monotonic()
    done = subprocess.run([*command, f"--line={line}", *words], capture_output=True, text=True)
    cold = time.monotonic() - start
    with Runner() as runner:
        runner.run(job._replace(line=line))
        steps, start = [], time.monotonic()
        report = runner.run(
            job._replace(line=line), lambda step: steps.append((step, round(time.monotonic() - start, 3)))
        )
        warm = time.monotonic() - start
    checked = not done.returncode and [check.status for check in report.checks] == ["passed"]
    return {"ours_cold": cold, "ours_warm": warm, "checked": checked, "steps": steps, "report": report.text()}


def _tilelang_latency(case: Case) -> Message:
    """Its floats start as zeros on the device, which costs it nothing."""
    facts, _, scalars, call, _ = prepare(case)
    integers = {
        t: data
        for t, data in generate(facts.kernel, scalars, {}).tensors.items()
        if t.dtype.bits >= 32 and t.dtype.is_integer
    }
    with tempfile.TemporaryDirectory() as folder:
        request = json.dumps(
            {**call._asdict(), "params": Exchange(facts.kernel, Arguments(scalars, integers), folder).params}
        )
        command, uncached = [sys.executable, "-c", setup_code() + _FIRST_RESULT], {"TILELANG_DISABLE_CACHE": "1"}
        start = time.monotonic()
        done = subprocess.run(command, input=request, capture_output=True, text=True, env={**os.environ, **uncached})
    moments = [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("result at")]
    if len(moments) < 2:
        return {"detail": done.stderr[-300:]}
    return {"tilelang_cold": moments[0] - start, "tilelang_warm": moments[1] - moments[0]}


def _latency(case: Case) -> Message:
    try:
        with _STARTING:
            ours = _our_latency(case)
        return {"name": case.name, **ours, **_tilelang_latency(case)}
    except Exception as error:
        return {"name": case.name, "detail": str(error)}


def _show_speed(row: Message) -> str:
    if "ours_ms" not in row:
        return f"{row['status']}: {row['detail'][:200]}"
    sides = (
        f"{who} {row[key]:8.4f} ms"
        + (f" {row['operations'] / row[key] / 1e9:4.0f} TFLOP/s" if row["operations"] else "")
        for who, key in (("ours", "ours_ms"), ("TileLang", "tilelang_ms"))
    )
    return f"{row['tilelang_ms'] / row['ours_ms']:5.2f}x  {'  '.join(sides)}  results: {row['status']}"


def _show_latency(row: Message) -> str:
    if "tilelang_cold" not in row:
        return f"failed: {row['detail']}"
    sides = (
        f"{state} {row[f'ours_{state}']:5.2f} s against {row[f'tilelang_{state}']:5.2f} s" for state in ("cold", "warm")
    )
    return "  ".join(sides) + ("" if row["checked"] else "  RESULT NOT CONFIRMED")


def _summarise(rows: list[Message]) -> Iterator[str]:
    timed = [row for row in rows if "ours_ms" in row and row["status"] == "same"]
    if ratios := [row["tilelang_ms"] / row["ours_ms"] for row in timed if row["part"] == "ladder"]:
        yield f"ladder: {geometric_mean(ratios):.2f}x TileLang's speed over {len(ratios)}, lowest {min(ratios):.2f}x"
    if tiles := [row for row in timed if row["part"] == "gemm"]:
        ours, best = min(tiles, key=lambda row: row["ours_ms"]), min(row["tilelang_ms"] for row in tiles)
        yield f"gemm: we time {ours['name']} fastest; in TileLang it takes {ours['tilelang_ms'] / best:.3f}x the best"
    if both := [row for row in rows if "tilelang_cold" in row and row["checked"]]:
        for state in ("cold", "warm"):
            ratios = [row[f"tilelang_{state}"] / row[f"ours_{state}"] for row in both]
            yield f"latency, {state}: {geometric_mean(ratios):.1f}x quicker over {len(both)}, lowest {min(ratios):.1f}x"


def _rows(parts: list[str], only: list[str], jobs: int) -> Iterator[Message]:
    cases = {
        case.name: (part, case) for part, case in _kernel_cases() if part in parts and (not only or case.name in only)
    }
    for row in compare_all([case for _, case in cases.values()], jobs, timed=True):
        yield {"part": cases[row["name"]][0], **row}
    if "latency" in parts:
        with ThreadPoolExecutor(jobs) as pool:
            chosen = (case for case in RUNGS.values() if not only or case.name in only)
            yield from ({"part": "latency", **row} for row in pool.map(_latency, chosen))


def main() -> int:
    arguments = benchmark_parser(__doc__, PARTS, 1).parse_args()
    rows = []
    with open(arguments.json, "w") as log:
        for row in _rows(arguments.parts, arguments.only, arguments.jobs):
            rows.append(row)
            print(json.dumps(row), file=log, flush=True)
            print(f"{row['name']:26}{(_show_latency if row['part'] == 'latency' else _show_speed)(row)}", flush=True)
    print(*_summarise(rows), sep="\n")
    return int(not all(row.get("checked") or row.get("status") == "same" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
