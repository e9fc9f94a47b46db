"""The kernels that the feedback benchmarks time, each with TileLang's time for it and a way to edit it."""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus import PARTS, files_of
from benchmarks.corpus_files import tilelang_source
from benchmarks.ladder import LADDER, Rung
from benchmarks.oracle import rung_call
from tile_compiler.driver import KernelReport
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.statements import Allocate, Launch
from tile_compiler.ir.traverse import statements
from tile_compiler.lowering import lower
from tile_compiler.options import SourceFile
from tile_compiler.source import split_lines
from tile_lsp.upstream.client import KernelCall, Upstream, call_of
from tile_lsp.workspace.analysis import Request, Workspace
from tile_lsp.workspace.files import may_hold_kernels, read

SEED = 0
PREVIEW = Request(hints=True, specialisations=1, autotune_configs=0)


class Edited(NamedTuple):
    text: str
    name: str
    """The buffer's new name, which a fresh hover shows."""
    line: int
    column: int
    """Of a use of it, from 0."""


class Subject(NamedTuple):
    name: str
    path: Path
    text: str
    kernel: KernelReport
    call: KernelCall

    def edited(self, number: int) -> Edited:
        """Renames a buffer and adds `number` lines to the kernel: its code changes, and all below it moves."""
        span, ir = self.kernel.function.span, self.kernel.compilations[0].specialisation.kernel
        assert ir
        own = [s for s in statements(ir.body) if not s.origin.calls and span.contains(s.origin.span.line, 1 << 20)]
        lines = split_lines(self.text)
        uses = [
            (access.region.buffer, stmt.origin.span.line - 1, found.start())
            for stmt in own
            if not isinstance(stmt, Allocate | Launch)
            for access in stmt.accesses()
            if (found := _name(access.region.buffer.name).search(lines[stmt.origin.span.line - 1]))
        ]
        # A tile rather than a tensor, whose name the callers may use.
        buffer, line, column = min(uses, key=lambda use: (use[0].scope in (Scope.GLOBAL, Scope.VAR), -use[1]))
        name, inside = f"{buffer.name}_edit{number}", slice(span.line - 1, span.end_line)
        lines[inside] = [_name(buffer.name).sub(name, each) for each in lines[inside]]
        lines.insert(line, "\n" * number)
        return Edited("".join(lines), name, line + number, column)


def _name(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![.\w]){re.escape(name)}\b(?!=[^=])")


def analysed(path: Path, text: str, function: str | None = None) -> tuple[KernelReport, ...]:
    return Workspace().analyse(str(path), PREVIEW._replace(kernel=function), text).report.kernels


def rung_subject(rung: Rung) -> Subject:
    """The file as it is, with the rung's arguments in a comment on top."""
    text = f"# <typecheck> kernel={rung.function}, {rung.call}\n{read(str(rung.path)).text}"
    return Subject(rung.name, rung.path, text, analysed(rung.path, text, rung.function)[0], rung_call(rung))


def drawn() -> Iterator[Subject]:
    return _candidates([*files_of(PARTS["examples"]), *files_of(PARTS["tile-kernels"])])


def drawn_for_ascend() -> Iterator[Subject]:
    return _candidates(sorted((tilelang_source() / "examples" / "ascend").rglob("*.py")))


def _candidates(paths: list[Path]) -> Iterator[Subject]:
    """One kernel of each file outside the ladder, in a seeded order, if we lower it. The files stay as they are."""
    random.Random(SEED).shuffle(paths)
    for path in paths:
        source = SourceFile(str(path), read(str(path)).text)
        wanted = may_hold_kernels(source.text) and all(path != rung.path for rung in LADDER)
        if not (wanted and (kernels := analysed(path, source.text))):
            continue
        kernel = random.Random(f"{SEED} {path.name}").choice(kernels)
        previewed = kernel.compilations[0]
        arguments = previewed.specialisation.arguments
        if lower(previewed).generated:
            call = call_of(source, kernel.function, previewed.specialisation)
            # TileLang needs a value even for the sizes that we keep symbolic.
            symbolic = {name: given.value for name, given in arguments.items() if given.source == "symbolic"}
            call = call._replace(arguments={**symbolic, **call.arguments})
            subject = Subject(path.stem.removeprefix("example_"), path, source.text, kernel, call)
            try:
                subject.edited(1)
            except ValueError:
                continue  # All its statements are in macros.
            yield subject


def tilelang_seconds(tilelang: Upstream, subject: Subject) -> float | None:
    """CPU time to build and lower it, the quicker of two tries in one process. None if TileLang cannot."""
    answer = tilelang.lower(subject.call, repeats=2)
    return None if answer.status == "error" else answer.build_seconds + answer.lower_seconds
