"""Compares the rows of `tile-lint kernels --configs` with real TileLang, on the corpus's autotuned examples.

    python -m benchmarks.layout_configs [--per-kernel N] [--match TEXT]

A row agrees if TileLang launches that many threads with that instruction and at least those shared bytes, and can
compile and launch the config exactly when no layout rule objects.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator

from benchmarks.corpus import PARTS, files_of
from benchmarks.layout_oracle import FRAGMENT_RULES, cannot_launch, row_holds
from benchmarks.oracle import oracle
from tile_compiler.driver import Compilation, check_file
from tile_compiler.options import Options, SourceFile
from tile_compiler.rules import rule
from tile_lsp.upstream.client import Answer, KernelCall, call_of
from tile_lsp.workspace.modules import ModuleLoader

_RULES = (*FRAGMENT_RULES, "shared-memory-limit")
_TUNED = re.compile(r"^\s*@(\w+\.)?autotune", re.M)


def configs(count: int, match: str) -> Iterator[tuple[KernelCall, Compilation]]:
    """Spread evenly over each kernel's list."""
    part = PARTS["examples"]
    options, rules = (
        Options(specialisations=1, autotune_configs=count, always_tune=True),
        {name: rule(name).severity for name in _RULES},
    )
    for path in files_of(part):
        source = SourceFile(str(path), path.read_text("utf-8"))
        if match in source.path and "T.Kernel" in source.text and _TUNED.search(source.text):
            for kernel in check_file(source, ModuleLoader([str(part.root())], {}), options, rules).kernels:
                for each in kernel.compilations:
                    if each.specialisation.config and kernel.understood and _is_compiled_for_cuda(each):
                        yield call_of(source, kernel.function, each.specialisation), each


def _is_compiled_for_cuda(compilation: Compilation) -> bool:
    """Not a kernel that the factory defines and then leaves aside."""
    kernel = compilation.specialisation.kernel
    return bool(kernel and kernel.target.family == "cuda" and not kernel.pass_configs.get("unknown"))


def compare(compilation: Compilation, answer: Answer) -> str:
    assert compilation.facts
    reported = bool(compilation.findings)
    if answer.status == "error":
        return "agree" if reported else "not compared" if "Error: Check" not in answer.message else "missed"
    if not row_holds(compilation.facts, answer):
        return "wrong figure"
    wrong = cannot_launch(compilation.specialisation.target, answer)
    return "agree" if wrong == reported else "missed" if wrong else "false alarm"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--per-kernel", type=int, default=2, metavar="N")
    parser.add_argument("--match", default="", metavar="TEXT", help="only files whose path holds this text")
    arguments = parser.parse_args()
    outcomes: Counter[str] = Counter()
    with oracle() as tilelang:
        for call, compilation in configs(arguments.per_kernel, arguments.match):
            answer = tilelang.lower(call)
            outcomes[outcome := compare(compilation, answer)] += 1
            if outcome != "agree":
                print(outcome, call.path, compilation.specialisation.config, answer.message[:200], flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())))
    return int(bool(outcomes["false alarm"] or outcomes["wrong figure"]))


if __name__ == "__main__":
    raise SystemExit(main())
