"""Compares the rules that depend on layouts with real TileLang, on generated kernels.

    python -m benchmarks.layout_oracle [--seed N] [--per-family N] [FAMILY...]

For each kernel, TileLang's error or its generated CUDA says whether the mistake is there. A false alarm is a finding
on a kernel without it, and a miss is silence on a kernel with it.
"""

import argparse
import ast
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import layout_kernels as kernels
from tile_compiler.driver import check_file
from tile_compiler.layout.resources import summarise
from tile_compiler.options import Options, SourceFile
from tile_compiler.targets import MAX_THREADS, TARGETS
from tile_lsp.upstream.client import Answer, Upstream
from tile_lsp.workspace.modules import ModuleLoader

_PATH = "/generated/kernel.py"
_TARGETS = ("sm_80", "sm_89", "sm_90a", "sm_90a")


class Case(NamedTuple):
    family: str
    target: str
    text: str


class Check(NamedTuple):
    generate: kernels.Family
    rules: tuple[str, ...]
    is_wrong: Callable[[Case, Answer], bool]


def _fails(case: Case, answer: Answer) -> bool:
    return answer.status == "error"


def _registers(answer: Answer, name: str) -> int:
    declared = re.search(rf"float {name}\[(\d+)\]", answer.source)
    return int(declared[1]) if declared else 0


def _shape(case: Case) -> tuple[int, ...]:
    declared = re.search(r"tile = T.alloc_fragment\((\(.*?\))", case.text)
    assert declared
    return tuple(ast.literal_eval(declared[1]))


def _threads(answer: Answer) -> int:
    bounds = re.search(r"__launch_bounds__\((\d+)", answer.source)
    return int(bounds[1]) if bounds else 0


def _cannot_reduce(case: Case, answer: Answer) -> bool:
    rows, length = _shape(case)
    whole_rows = "AllReduce" not in answer.source and rows < _threads(answer)
    return _fails(case, answer) or (whole_rows and _registers(answer, "tile") >= max(length, 65))


def _splits_a_byte(case: Case, answer: Answer) -> bool:
    """Runs the index of the scalar 4-bit store for every thread and the first steps of its loop."""
    store = re.search(r"tl_fp4_packed_store\(\(fp4_e2_2_t\*\)Q, (.*?), \(", answer.source)
    if not store:
        return False
    index = store[1].replace("((int)threadIdx.x)", "thread").replace("((int)blockIdx.x)", "0")
    loops = {name: int(extent) for name, extent in re.findall(r"for \(int (\w+) = 0; \w+ < (\d+)", answer.source)}
    writers: dict[int, set[int]] = {}
    for thread, *steps in itertools.product(range(32), *map(range, loops.values())):
        element = eval(index, {"thread": thread, **dict(zip(loops, steps, strict=True))})
        writers.setdefault(element // 2, set()).add(thread)
    return any(len(threads) > 1 for threads in writers.values())


def _replicates(case: Case, answer: Answer) -> bool:
    return _registers(answer, "tile") == _shape(case)[0] > 64


def _sums_part_of_a_row(case: Case, answer: Answer) -> bool:
    return _fails(case, answer) or _registers(answer, "tile") < _registers(answer, "total") * _shape(case)[1]


def _cannot_launch(case: Case, answer: Answer) -> bool:
    return _threads(answer) > MAX_THREADS or (answer.shared_bytes[0] or 0) > TARGETS[case.target].shared_limit


CHECKS = {
    "partition": Check(kernels.partition, ("gemm-warp-partition",), _fails),
    "owners": Check(kernels.owners, ("layout-conflict",), _fails),
    "chain": Check(kernels.chain, ("layout-conflict", "gemm-warp-partition"), _fails),
    "serial": Check(kernels.serial, ("thread-indexed-fragment",), _fails),
    "reduction": Check(kernels.reduction, ("uneven-fragment", "thread-count"), _cannot_reduce),
    "nibbles": Check(kernels.nibbles, ("sub-byte-race",), _splits_a_byte),
    "replication": Check(kernels.replication, ("replicated-fragment",), _replicates),
    "update": Check(kernels.update, ("parallel-race",), _sums_part_of_a_row),
    "pipeline": Check(kernels.pipeline, ("shared-memory-limit", "thread-count"), _cannot_launch),
}


def cases(family: str, seed: int, count: int) -> Iterator[Case]:
    rng = random.Random(f"{family} {seed}")
    for _ in range(count):
        target = rng.choice(_TARGETS)
        yield Case(family, target, CHECKS[family].generate(rng, target))


def compare(case: Case, tilelang: Upstream) -> str:
    """`caught`, `clean`, `missed`, `false alarm`, or `wrong figure` if the config table would not be true."""
    check, answer = CHECKS[case.family], tilelang.lower_file(_PATH, target=case.target, text=case.text)
    report = check_file(SourceFile(_PATH, case.text), ModuleLoader([], {}), Options(target=TARGETS[case.target]))
    facts = report.kernels[0].compilations[0].facts
    assert facts and report.kernels[0].understood, case.text
    if answer.source:
        row = summarise(facts)
        if (row.threads, row.instruction == "wgmma") != (_threads(answer), "wgmma" in answer.source):
            return "wrong figure"
        if row.shared_bytes > (answer.shared_bytes[0] or 0):
            return "wrong figure"
    reported = any(found.rule in check.rules for found in report.findings)
    if check.is_wrong(case, answer):
        return "caught" if reported else "missed"
    return "false alarm" if reported else "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(CHECKS)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-family", type=int, default=50, metavar="N")
    parser.add_argument("--show", action="store_true", help="print each kernel on which the two disagree")
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    with Upstream() as tilelang:
        for family in arguments.families or CHECKS:
            outcomes: Counter[str] = Counter()
            for case in cases(family, arguments.seed, arguments.per_family):
                outcome = compare(case, tilelang)
                outcomes[outcome] += 1
                if arguments.show and outcome not in ("caught", "clean"):
                    print(f"# {outcome} on {case.target}\n{case.text}")
            print(
                f"{family:12}",
                ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())),
                flush=True,
            )
            total += outcomes
    print(f"{total['caught'] + total['clean']} of {total.total()} agree")
    return int(bool(total["false alarm"] or total["wrong figure"]))


if __name__ == "__main__":
    raise SystemExit(main())
