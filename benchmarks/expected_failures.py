"""Counts the kernels that TileLang's own tests expect to fail, and that tile-lint flags.

    python -m benchmarks.expected_failures [--list] [--match TEXT]

A test counts if it has a `pytest.raises` and reaches a kernel, unless `expected_failures.toml` gives a reason why the
kernel is not at fault. Those reasons are model-labelled. Each test is checked with the file's other tests blanked, so
that its kernels get its arguments and no others.
"""

import argparse
import ast
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus_files import tilelang_source
from tile_compiler.driver import check_file
from tile_compiler.findings import Finding
from tile_compiler.options import Options, SourceFile
from tile_lsp.workspace.modules import ModuleLoader

_LABELS = Path(__file__).with_suffix(".toml")
_BESIDE_THE_POINT = {"uninitialized-read", "unused-buffer", "unwritten-output", "grid-coverage", "block-race"}
"""A kernel that is only compiled often has these faults too. They are never why TileLang raises, so earn no credit."""


class Test(NamedTuple):
    path: Path
    name: str
    expects: str
    reached: list[ast.FunctionDef]
    """The test, and the file's functions that it names, directly or not."""
    text: str


def _lines(function: ast.FunctionDef) -> range:
    return range(
        min([function.lineno, *(node.lineno for node in function.decorator_list)]), (function.end_lineno or 0) + 1
    )


def _calls(functions: list[ast.FunctionDef], name: str) -> list[ast.Call]:
    calls = (node for function in functions for node in ast.walk(function) if isinstance(node, ast.Call))
    return [call for call in calls if isinstance(call.func, ast.Attribute) and call.func.attr == name]


def tests_in(path: Path) -> Iterator[Test]:
    text = path.read_text(encoding="utf-8")
    if "pytest.raises" not in text:
        return
    functions = {node.name: node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}
    for test in (function for name, function in functions.items() if name.startswith("test")):
        reached = [test]
        for function in reached:
            named = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
            reached += [each for name, each in functions.items() if name in named and each not in reached]
        if (raises := _calls(reached, "raises")) and _calls(reached, "Kernel"):
            blank = {line for function in functions.values() if function not in reached for line in _lines(function)}
            kept = ("" if number in blank else line for number, line in enumerate(text.split("\n"), 1))
            expects = " | ".join(ast.unparse(call).removeprefix("pytest.raises") for call in raises)
            yield Test(path, test.name, expects, reached, "\n".join(kept))


def flags(test: Test) -> list[Finding]:
    report = check_file(SourceFile(str(test.path), test.text), ModuleLoader([str(tilelang_source())], {}), Options())
    own = {line for function in test.reached for line in _lines(function)}
    return [
        found
        for found in report.findings
        if found.severity != "hint" and found.rule not in _BESIDE_THE_POINT and found.span.line in own
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", action="store_true", help="show each test, with what it expects and what we say")
    parser.add_argument("--match", default="", metavar="TEXT", help="only files whose path holds this text")
    options = parser.parse_args()
    root = tilelang_source() / "testing/python"
    labels = tomllib.loads(_LABELS.read_text(encoding="utf-8"))
    excused = {name: reason for reason, names in labels.items() for name in names}
    counts: Counter[str] = Counter()
    for path in sorted(path for path in root.rglob("*.py") if options.match in str(path)):
        for test in tests_in(path):
            found = flags(test)
            outcome = excused.get(test.name) or ("flagged" if found else "missed")
            counts[outcome] += 1
            if options.list:
                said = "".join(f"\n    {each.rule}@{each.span.line}: {each.message}" for each in found[:1])
                place = f"{path.relative_to(root)}:{test.reached[0].lineno}"
                print(f"{outcome} {place} {test.name} {test.expects}{said}")
    wrong = counts["flagged"] + counts["missed"]
    print(f"{counts['flagged']} of {wrong} wrong kernels flagged ({counts['flagged'] / max(wrong, 1):.0%})")
    print("not the kernel's fault: " + ", ".join(f"{counts[reason]} {reason}" for reason in labels))


if __name__ == "__main__":
    main()
