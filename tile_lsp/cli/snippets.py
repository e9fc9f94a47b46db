"""Findings for people: the message, the source line and an underline."""

import unicodedata
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from tile_compiler.findings import Finding
from tile_compiler.source import Span, split_lines
from tile_lsp.cli.terminal import Painter, printable, shown_path
from tile_lsp.workspace.modules import text_at

_WINDOW = 160
_TAB = "    "


def _width(text: str) -> int:
    wide = (unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + sum(wide) - sum(map(bool, map(unicodedata.combining, text)))


def place(span: Span) -> str:
    return f"{shown_path(span.path)}:{span.line}:{span.column}"


def concise(found: Finding, paint: Painter) -> str:
    label = paint(found.severity, f"{found.severity}[{found.rule}]")
    return f"{paint('bold', place(found.span))}: {label} {printable(' '.join(found.message.splitlines()))}"


class Snippets:
    def __init__(self, paint: Painter, texts: Mapping[str, str] = MappingProxyType({})) -> None:
        """`texts` holds what is not on disk, such as standard input."""
        self._paint = paint
        self._lines = {path: split_lines(text) for path, text in texts.items()}

    def full(self, found: Finding) -> str:
        paint = self._paint
        margin = max(len(str(span.line)) for span in (found.span, *(other.span for other in found.related)))
        gap = " " * margin
        first, *rest = found.message.split("\n")
        out = [
            f"{paint(found.severity, f'{found.severity}[{found.rule}]')}: {paint('bold', first)}",
            f"{gap}{paint('margin', '-->')} {printable(place(found.span))}",
            *self._excerpt(found.span, margin, found.severity, "^", ""),
        ]
        for other in found.related:
            out.append(f"{gap}{paint('margin', ':::')} {printable(place(other.span))}")
            out += self._excerpt(other.span, margin, "margin", "-", other.message)
        out += [f"{gap} {paint('margin', '=')} {printable(line)}" for line in rest if line]
        if found.fix:
            flag = "--fix" if found.fix.safe else "--fix --unsafe-fixes"
            out.append(f"{gap} {paint('margin', '=')} {paint('help', 'fix')}: {printable(found.fix.title)} ({flag})")
        return "\n".join(out) + "\n"

    def _excerpt(self, span: Span, margin: int, style: str, mark: str, label: str) -> Iterator[str]:
        if span.path not in self._lines:
            self._lines[span.path] = split_lines(text_at(span.path) or "")
        lines = self._lines[span.path]
        bar = self._paint("margin", f"{' ' * margin} |")
        if span.line > len(lines):
            yield from [f"{bar} {printable(label)}"] if label else []
            return
        line = lines[span.line - 1].rstrip("\r\n")
        start = span.column - 1
        end = span.end_column - 1 if span.end_line == span.line else len(line)
        left = 0 if start < _WINDOW - 20 else start - 20
        right = left + _WINDOW
        before, marked, after = (
            printable(part).replace("\t", _TAB)
            for part in (line[left:start], line[start : min(end, right)], line[end:right])
        )
        before = "..." * bool(left) + before
        after += "..." * (len(line) > right)
        yield bar
        yield f"{self._paint('margin', f'{span.line:>{margin}} |')} {before}{marked}{after}"
        yield f"{bar} {' ' * _width(before)}{self._paint(style, f'{mark * max(1, _width(marked))} {label}'.rstrip())}"
