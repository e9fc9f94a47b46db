"""An analysis, arranged for questions about places in the file."""

from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from tile_compiler.driver import Compilation, KernelReport
from tile_compiler.source import Origin, Span, split_lines
from tile_lsp.workspace.analysis import Analysis, Request


class PlacedKernel(NamedTuple):
    report: KernelReport
    label: str
    span: Span
    """The lines that belong to this kernel."""

    @property
    def previewed(self) -> Compilation:
        return self.report.compilations[0]


class AnalysedFile:
    def __init__(self, analysis: Analysis, request: Request) -> None:
        self.analysis = analysis
        self.path = analysis.path
        self.request = request
        self.stamps: dict[str, object] = {}
        """Of the dependencies on disk, when their texts were last found unchanged."""

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.analysis.text)

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""

    def word(self, span: Span) -> str:
        return self.line(span.line)[span.column - 1 : span.end_column - 1]

    @cached_property
    def kernels(self) -> list[PlacedKernel]:
        """In order. The kernels of one factory share out its lines, each from its own first decorator."""
        placed = []
        own = [kernel for kernel in self.analysis.report.kernels if kernel.function.name_span.path == self.path]
        own.sort(key=lambda kernel: kernel.function.name_span)
        for whole, group in groupby(own, lambda kernel: kernel.function.span):
            siblings = list(group)
            starts = [whole.line, *(self._first_decorator(k.function.name_span.line) for k in siblings[1:])]
            ends = [*(start - 1 for start in starts[1:]), whole.end_line]
            for kernel, start, end in zip(siblings, starts, ends, strict=True):
                function = kernel.function
                label = function.name if len(siblings) == 1 else f"{function.name}.{self.word(function.name_span)}"
                span = Span(self.path, start, indentation(self.line(start)) + 1, end, len(self.line(end)) + 1)
                placed.append(PlacedKernel(kernel, label, span))
        return placed

    def holds(self, first: int, last: int) -> bool:
        """Whether it can answer for these lines. A check of one function knows nothing of the others."""
        spans = (kernel.report.function.span for kernel in self.kernels)
        return not self.request.kernel or any(span.line <= first and last <= span.end_line for span in spans)

    def _first_decorator(self, line: int) -> int:
        while self.line(line - 1).lstrip().startswith("@"):
            line -= 1
        return line

    def last_line_of_block(self, header: Span) -> int:
        depth, last = indentation(self.line(header.line)), header.end_line
        for number, line in enumerate(self.lines[last:], last + 1):
            if is_code(line):
                if indentation(line) <= depth:
                    break
                last = number
        return last


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def covers(span: Span, path: str, line: int) -> bool:
    return span.line <= line <= span.end_line and span.path == path


def places_of(origin: Origin) -> tuple[Span, ...]:
    """The statement, then the macro calls that led to it, innermost first."""
    return origin.span, *reversed(origin.calls)
