"""Compares the rules that depend on layouts with real TileLang, on generated kernels.

    python -m benchmarks.layout_oracle [--seed N] [--per-family N] [FAMILY...]

For each kernel, TileLang's error, its layouts or its generated CUDA says whether the mistake is there. A false alarm is
a finding on a kernel without it, and a miss is silence on a kernel with it. TileLang stops after the last pass that a
family needs.
"""

import argparse
import ast
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import layout_kernels as kernels
from benchmarks import layout_programs as programs
from tile_compiler.driver import check_file
from tile_compiler.facts import Facts
from tile_compiler.layout.algebra import Layout, placed
from tile_compiler.layout.inference import inferences
from tile_compiler.layout.resources import summarise
from tile_compiler.options import Options, SourceFile
from tile_compiler.rules import rule
from tile_compiler.targets import MAX_THREADS, TARGETS, Target
from tile_lsp.upstream.client import Answer, KernelCall, Upstream
from tile_lsp.workspace.modules import ModuleLoader

_PATH = "/generated/kernel.py"
_SETUP = f"""
import os, sys
os.environ["TVM_TRACEBACK_LIMIT"] = "0"
sys.path.append({str(Path(__file__).parent.parent)!r})
import benchmarks.layout_guest
"""
_INFERRED, _EXPANDED = "LayoutInference", "LowerTileOp"
FRAGMENT_RULES = (
    "layout-conflict",
    "thread-indexed-fragment",
    "gemm-warp-partition",
    "uneven-fragment",
    "thread-count",
)
_SIZES = {"half_t": 2, "bfloat16_t": 2, "uint64_t": 8}
_TARGETS = ("sm_80", "sm_89", "sm_90a", "sm_90a", "sm_120a")


class Case(NamedTuple):
    family: str
    target: str
    text: str


class Check(NamedTuple):
    generate: kernels.Family
    rules: tuple[str, ...]
    is_wrong: Callable[[Case, Answer], bool | None]
    """None if TileLang's answer does not decide it."""
    until: str | None = None
    """TileLang's last pass. Without one it generates CUDA."""


def _fails(case: Case, answer: Answer) -> bool:
    return answer.status == "error"


def _registers(answer: Answer, name: str) -> int:
    return int(prod(answer.details[name]["slots"]))


def _shape(case: Case, name: str = "tile") -> tuple[int, ...]:
    declared = re.search(rf"{name} = T.alloc_fragment\((\(.*?\))", case.text)
    assert declared
    return tuple(ast.literal_eval(declared[1]))


def _threads(answer: Answer) -> int:
    return max(map(int, re.findall(r"__launch_bounds__\((\d+)", answer.source)))


def _shared_bytes(answer: Answer) -> int:
    arrays = re.findall(r"__shared__ .*?(\w+) \w+\[(\d+)\]", answer.source)
    static = sum(int(count) * _SIZES.get(kind, 4) for kind, count in arrays)
    return static + max(size or 0 for size in answer.shared_bytes)


def cannot_launch(target: Target, answer: Answer) -> bool:
    return _threads(answer) > MAX_THREADS or _shared_bytes(answer) > target.shared_limit


def row_holds(facts: Facts, answer: Answer) -> bool:
    """The columns of `kernels --configs`."""
    row = summarise(facts)
    same = (row.threads, "wgmma" in row.instruction) == (_threads(answer), "tl::wgmma_" in answer.source)
    return same and row.shared_bytes <= _shared_bytes(answer)


def _cannot_reduce(case: Case, answer: Answer) -> bool:
    _, length = _shape(case)
    if _fails(case, answer):
        return True
    return answer.details["tile"]["shape"][0] > 1 and _registers(answer, "tile") >= max(length, 65)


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
    return cannot_launch(TARGETS[case.target], answer)


def _has_no_layout(case: Case, answer: Answer) -> bool | None:
    """A layout for only part of a fragment, or one that repeats long rows, is wrong or not by what is done with it."""
    if _fails(case, answer):
        return True
    for name, layout in answer.details.items():
        copies, *shape = layout["shape"]
        uneven = any(extent & extent - 1 for extent in (copies, *shape))
        if prod(shape) < prod(_shape(case, name)) or (uneven and copies > 1 and _registers(answer, name) > 64):
            return None
    return False


CHECKS = {
    "partition": Check(kernels.partition, ("gemm-warp-partition",), _fails),
    "owners": Check(kernels.owners, ("layout-conflict",), _fails, _INFERRED),
    "chain": Check(kernels.chain, FRAGMENT_RULES, _fails, _INFERRED),
    "serial": Check(kernels.serial, FRAGMENT_RULES, _fails, _EXPANDED),
    "reduction": Check(kernels.reduction, ("uneven-fragment", "thread-count"), _cannot_reduce, _EXPANDED),
    "nibbles": Check(kernels.nibbles, ("sub-byte-race",), _splits_a_byte),
    "replication": Check(kernels.replication, ("replicated-fragment",), _replicates, _INFERRED),
    "update": Check(kernels.update, ("parallel-race",), _sums_part_of_a_row, _INFERRED),
    "pipeline": Check(kernels.pipeline, ("shared-memory-limit", "thread-count"), _cannot_launch),
    "free": Check(programs.free, FRAGMENT_RULES, _has_no_layout, _EXPANDED),
    "ragged": Check(programs.ragged, FRAGMENT_RULES, _has_no_layout, _EXPANDED),
    "anchored": Check(programs.anchored, FRAGMENT_RULES, _has_no_layout, _EXPANDED),
    "indexed": Check(programs.indexed, FRAGMENT_RULES, _has_no_layout, _EXPANDED),
}


def cases(family: str, seed: int, count: int) -> Iterator[Case]:
    rng = random.Random(f"{family} {seed}")
    for _ in range(count):
        target = rng.choice(_TARGETS)
        yield Case(family, target, CHECKS[family].generate(rng, target))


def tilelang_server() -> Upstream:
    return Upstream(setup=_SETUP, isolate=False)


def _same_holders(ours: Layout, theirs: dict[str, Any]) -> bool:
    grids = dict(zip(theirs["axes"][::-1], np.indices(theirs["shape"], sparse=True)[::-1], strict=False))
    threads = np.broadcast_to(eval(theirs["thread"], grids), theirs["shape"])
    # A fragment that is a copy of another's leading part gets all of that one's layout.
    threads = threads[:, *map(slice, ours.shape)].reshape(len(threads), -1)
    position = np.arange(prod(ours.shape))
    holders = np.zeros((1, len(position)), int)
    for place, (extent, stride) in placed(ours.threads):
        digit = position // stride % extent if stride else np.arange(extent).reshape(-1, 1, 1)
        holders = (holders + place * digit).reshape(-1, len(position))
    return np.array_equal(np.sort(holders, 0), np.sort(threads, 0))


def _figures_hold(facts: Facts, answer: Answer) -> bool:
    """The layouts that we call fixed, and the columns of `kernels --configs`."""
    for storage, held in facts.of(inferences)[0].result.fragments.items():
        if held.fixed and not _same_holders(held.layout, answer.details[storage.name]):
            return False
    return not answer.source or row_holds(facts, answer)


def compare(case: Case, tilelang: Upstream) -> str:
    """`caught`, `clean`, `missed`, `false alarm`, `undecided`, `wrong figure`, or `refused` by our inference alone."""
    check = CHECKS[case.family]
    answer = tilelang.ask("lower_file", KernelCall(_PATH, "", target=case.target, text=case.text), until=check.until)
    options = Options(target=TARGETS[case.target])
    rules = {name: rule(name).severity for name in check.rules}
    report = check_file(SourceFile(_PATH, case.text), ModuleLoader([], {}), options, rules)
    facts = report.kernels[0].compilations[0].facts
    assert facts and report.kernels[0].understood, case.text
    wrong = check.is_wrong(case, answer)
    if answer.status != "error" and not _figures_hold(facts, answer):
        return "wrong figure"
    if wrong is None:
        return "undecided"
    if wrong:
        return "caught" if report.findings else "missed"
    return "false alarm" if report.findings else "refused" if facts.of(inferences)[0].result.refusals else "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(CHECKS)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-family", type=int, default=50, metavar="N")
    parser.add_argument("--show", action="store_true", help="print each kernel on which the two disagree")
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    with tilelang_server() as tilelang:
        for family in arguments.families or CHECKS:
            outcomes: Counter[str] = Counter()
            for case in cases(family, arguments.seed, arguments.per_family):
                outcome = compare(case, tilelang)
                outcomes[outcome] += 1
                if arguments.show and outcome not in ("caught", "clean", "undecided"):
                    print(f"# {outcome} on {case.target}\n{case.text}")
            print(
                f"{family:12}",
                ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())),
                flush=True,
            )
            total += outcomes
    print(f"{total['caught'] + total['clean']} of {total.total() - total['undecided']} decided kernels agree")
    return int(bool(total["wrong figure"]))


if __name__ == "__main__":
    raise SystemExit(main())
