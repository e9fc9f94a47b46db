"""A kernel, and the analyses that rules and back ends share."""

from collections.abc import Callable
from typing import TypeVar, cast

from tile_compiler.ir.kernel import Kernel
from tile_compiler.source import Span, split_lines

T = TypeVar("T")


class Facts:
    def __init__(
        self, kernel: Kernel, read: Callable[[str], str], checkpoint: Callable[[], None] = lambda: None
    ) -> None:
        self.kernel = kernel
        self._read = read
        self.checkpoint = checkpoint
        """To be called between long steps: see `Options.checkpoint`."""
        self._results: dict[object, object] = {}

    def of(self, analysis: Callable[["Facts"], T]) -> T:
        """The analysis's result, computed on first use: `facts.of(infer_layouts)`."""
        if analysis not in self._results:
            self.checkpoint()
            self._results[analysis] = analysis(self)
        return cast(T, self._results[analysis])

    def lines(self, path: str) -> list[str]:
        """The text that was evaluated, for writing fixes."""
        if path not in self._results:
            self._results[path] = split_lines(self._read(path))
        return cast(list[str], self._results[path])

    def text(self, span: Span) -> str:
        lines = self.lines(span.path)[span.line - 1 : span.end_line]
        lines[-1] = lines[-1][: span.end_column - 1]
        return "".join(lines)[span.column - 1 :]
