"""Checks the corpus as it is, with no directive or setting added, and says how much of it is understood.

    python -m benchmarks.corpus [PART...] [--obstacles] [--findings] [--lower] [--match TEXT] [--every N]

A kernel that we do not find counts against us, since each share is taken of the part's stated total.
A PART may also be any folder of kernels.
"""

import argparse
import re
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus_files import tile_kernels, tilelang_ascend, tilelang_source
from tile_compiler.driver import Compilation
from tile_compiler.findings import Finding
from tile_compiler.lowering import Lowered, lower
from tile_lsp.workspace.analysis import Request, Workspace
from tile_lsp.workspace.files import may_hold_kernels, read

_PLACES_SHOWN = 6


class Part(NamedTuple):
    root: Callable[[], Path | None]
    folders: tuple[str, ...]
    total: int | None
    """How many kernels it is stated to hold."""
    without: str = ""


PARTS = {
    "examples": Part(tilelang_source, ("examples",), 269, "examples/ascend/"),
    "tile-kernels": Part(tile_kernels, ("tile_kernels",), 48),
    "testing": Part(tilelang_source, ("testing/python",), 1470),
    "ascend-950": Part(tilelang_source, ("examples/ascend", "testing/ascend"), None),
    "ascend-a2": Part(tilelang_ascend, ("examples",), None),
}


class Survey:
    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.obstacles: list[tuple[str, str]] = []
        """Each with its kernel's place."""
        self.findings: list[Finding] = []
        self.crashes: list[tuple[str, str]] = []
        self.seconds: dict[str, float] = {}

    @property
    def understood(self) -> int:
        return self.statuses["checked"] + self.statuses["lowered"]

    def count(self, severity: str) -> int:
        return sum(found.severity == severity for found in self.findings)


def files_of(part: Part) -> list[Path]:
    root = part.root()
    paths = [path for folder in part.folders for path in sorted((root / folder).rglob("*.py"))] if root else []
    return [path for path in paths if path.is_file() and not (part.without and part.without in path.as_posix())]


def _status(compilation: Compilation, lowering: bool) -> Lowered:
    if lowering or compilation.crash or compilation.facts is None or compilation.specialisation.obstacle:
        return lower(compilation)
    return Lowered("checked")


def survey(paths: Iterable[Path], *, lowering: bool = False) -> Survey:
    result, workspace = Survey(), Workspace()
    for path in paths:
        text = read(str(path)).text
        if not may_hold_kernels(text):
            continue
        start = time.process_time()
        try:
            report = workspace.analyse(str(path), Request(hints=True), text).report
        except Exception:
            result.crashes.append((str(path), traceback.format_exc()))
            continue
        result.findings += report.findings
        result.crashes += [(f"{path}:{crash.span.line}", crash.trace) for crash in report.crashes]
        for kernel in report.kernels:
            place, first = f"{path}:{kernel.function.name_span.line}", kernel.compilations[0]
            lowered = _status(first, lowering)
            result.statuses[lowered.status] += 1
            if lowered.crash and not first.crash:
                result.crashes.append((place, lowered.crash))
            if lowered.reason:
                result.obstacles.append((place, f"{lowered.status}: {lowered.reason}"))
        result.seconds[str(path)] = time.process_time() - start
    return result


def _print_by_frequency(title: str, entries: Iterable[tuple[str, str]], prefix: str) -> None:
    places = defaultdict(list)
    for place, reason in entries:
        line = re.search(r"line (\d+): ", reason)
        at = f" (line {line[1]})" if line else ""
        places[re.sub(r"line \d+: ", "", reason)].append(place.removeprefix(prefix) + at)
    for reason, where in sorted(places.items(), key=lambda item: -len(item[1])):
        print(f"  {title} x{len(where)}: {reason}\n      {', '.join(where[:_PLACES_SHOWN])}")


def _last_frame(trace: str) -> str:
    return " ".join(trace.rpartition('  File "')[2].split())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; the first three by default")
    parser.add_argument("--obstacles", action="store_true", help="list why kernels fall short, commonest first")
    parser.add_argument("--findings", action="store_true", help="list every error and warning")
    parser.add_argument("--lower", action="store_true", help="also generate code, to tell `lowered` from `checked`")
    parser.add_argument("--match", default="", metavar="TEXT", help="only files whose path holds this text")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth file")
    args = parser.parse_args()
    crashed = False
    for name in args.parts or list(PARTS)[:3]:
        part = PARTS.get(name) or Part(Path(name).resolve, (".",), None)
        paths = [path for path in files_of(part) if args.match in str(path)][:: args.every]
        result = survey(paths, lowering=args.lower)
        found = result.statuses.total()
        total = max(found, 1, (part.total or 0) * (not args.match and args.every == 1))
        statuses = ", ".join(f"{count} {status}" for status, count in sorted(result.statuses.items()))
        print(
            f"{name}: {result.understood} of {total} understood ({result.understood / total:.1%}); {found} found: "
            f"{statuses}; {result.count('error')} errors, {result.count('warning')} warnings, "
            f"{result.count('hint')} hints, {len(result.crashes)} crashes; "
            f"{sum(result.seconds.values()):.1f} CPU seconds"
        )
        slowest = sorted(result.seconds, key=result.seconds.__getitem__, reverse=True)[:3]
        print("  slowest:", ", ".join(f"{Path(path).name} {result.seconds[path]:.1f} s" for path in slowest))
        prefix = f"{part.root()}/"
        _print_by_frequency("crash", [(place, _last_frame(trace)) for place, trace in result.crashes], prefix)
        if args.obstacles:
            _print_by_frequency("obstacle", result.obstacles, prefix)
        for each in result.findings if args.findings else ():
            if each.severity != "hint":
                print(f"  {each.span.path.removeprefix(prefix)}:{each.span.line}: {each.rule}: {each.message}")
        crashed = crashed or bool(result.crashes)
    return int(crashed)


if __name__ == "__main__":
    raise SystemExit(main())
