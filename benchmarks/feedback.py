"""Times our feedback beside real TileLang's build and lower, in one run.

    python -m benchmarks.feedback [PART...] [--cpu]

It prints a table of kernels and one of results, and fails if a result misses its target. docs/speed.md has the method.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from benchmarks import feedback_scaling
from benchmarks.feedback_kernels import Subject, analysed, drawn, drawn_for_ascend, rung_subject, tilelang_seconds
from benchmarks.feedback_timing import Result, cold_seconds, compile_bytecode, edit_seconds
from benchmarks.ladder import LADDER
from benchmarks.lsp_client import Client
from benchmarks.oracle import oracle
from tile_compiler.lowering import lower
from tile_compiler.syntax.statements import parse_line
from tile_lsp.upstream.client import Upstream

FOUNDING = ("elementwise", "rms_norm", "softmax", "gemm", "splitk", "attn_fwd")
DRAWN_KERNELS = 20
ASCEND_KERNELS = 8
_IMPORT_EVERY = 5
"""A shared machine's speed drifts, so the import is timed again after this many kernels."""
PARTS = ("ladder", "drawn", "ascend", "scaling")


class Timed(NamedTuple):
    subject: Subject
    tilelang: float
    importing: float
    edit: float
    cold: float


def import_seconds(cpu: bool) -> float:
    """Of TileLang in a new process, without the time that the process takes to start and end."""
    clock = "time.process_time()" if cpu else "time.perf_counter()"
    script = f"import time; start = {clock}; import tilelang; print({clock} - start)"
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()[-1])


def source_to_cuda_seconds(subject: Subject) -> float:
    """In a warm process, with every line of the file parsed anew."""

    def once(number: int) -> float:
        parse_line.cache_clear()
        start = time.process_time()
        kernel = analysed(subject.path, "\n" * number + subject.text, subject.call.function)[0]
        assert lower(kernel.compilations[0]).generated
        return time.process_time() - start

    return min(map(once, (1, 2)))


def time_each(tilelang: Upstream, client: Client, subjects: Iterable[Subject], cpu: bool) -> Iterator[Timed]:
    for number, subject in enumerate(subjects):
        if number % _IMPORT_EVERY == 0:
            importing = import_seconds(cpu)
        theirs = tilelang_seconds(tilelang, subject)
        if theirs is None:
            print(f"| {subject.name} | failed with the arguments that we found |", flush=True)
            continue
        edit, cold = edit_seconds(client, subject, cpu), cold_seconds(subject.path, cpu)
        cells = f"{theirs * 1e3:.0f} | {edit * 1e3:.0f} | {theirs / edit:.1f}x"
        print(f"| {subject.name} | {cells} | {cold * 1e3:.0f} | {(importing + theirs) / cold:.1f}x |", flush=True)
        yield Timed(subject, theirs, importing, edit, cold)


def results_of(group: str, timed: list[Timed]) -> Iterator[Result]:
    mean, name = statistics.geometric_mean, f"{len(timed)} {group} kernels"
    edits = [each.tilelang / each.edit for each in timed]
    ours, theirs = mean(each.edit for each in timed), mean(each.tilelang for each in timed)
    yield Result(f"Edit to diagnostics and hover, {name}", mean(edits), ours, theirs, least=10)
    worst = min(timed, key=lambda each: each.tilelang / each.edit)
    yield Result(f"The same, the worst of them ({worst.subject.name})", min(edits), worst.edit, worst.tilelang, least=3)
    ours, theirs = mean(each.cold for each in timed), mean(each.importing + each.tilelang for each in timed)
    yield Result(f"Cold check, {name}", theirs / ours, ours, theirs, least=8)
    if group == "ladder":
        founding = [each for each in timed if each.subject.name in FOUNDING]
        ours = mean(source_to_cuda_seconds(each.subject) for each in founding)
        theirs = mean(each.tilelang for each in founding)
        yield Result(f"Source to CUDA, {len(founding)} of them", theirs / ours, ours, theirs, least=5)


def beside_tilelang(parts: list[str], cpu: bool) -> Iterator[Result]:
    groups = {
        "ladder": ("ladder", map(rung_subject, LADDER), len(LADDER)),
        "drawn": ("drawn", drawn(), DRAWN_KERNELS),
        "ascend": ("Ascend 950", drawn_for_ascend(), ASCEND_KERNELS),
    }
    print("| Kernel | TileLang, ms | Edit to hover, ms | Faster | Cold check, ms | Faster |\n" + "|---" * 6 + "|")
    with oracle() as tilelang, Client(LADDER[0].path.parent) as client:
        for name, subjects, count in (groups[part] for part in parts):
            yield from results_of(name, list(islice(time_each(tilelang, client, subjects, cpu), count)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--cpu", action="store_true", help="CPU time instead of wall time, for a busy machine")
    arguments = parser.parse_args()
    parts = arguments.parts or list(PARTS)
    for part in set(parts).difference(PARTS):
        parser.error(f"there is no part {part}")
    compile_bytecode()
    # This comes first, since a child's peak memory counts that of the process that started it.
    scaling = feedback_scaling.results(arguments.cpu) if "scaling" in parts else []
    compared = [part for part in parts if part != "scaling"]
    results = [*(beside_tilelang(compared, arguments.cpu) if compared else ()), *scaling]
    print("\n| Measure | Ours | Against | Ratio | Target |\n" + "|---" * 5 + "|", *results, sep="\n")
    return 0 if all(result.met for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
