"""`# tile-lint: ignore[rule, ...]` comments."""

import re
from collections.abc import Callable, Container, Iterable, Iterator

from tile_compiler.evaluate.results import KernelFunction
from tile_compiler.findings import Edit, Finding, Fix
from tile_compiler.ir.traverse import statements
from tile_compiler.rules import rule_names
from tile_compiler.source import Span, split_lines
from tile_compiler.spelling import did_you_mean

_DIRECTIVE = re.compile(r"#\s*tile-lint:\s*ignore\b(?:\s*\[([^\]\n]*)\])?")
_EVERY_RULE = "*"


def _named_rules(comment: str) -> list[str]:
    names: list[str] = []
    for directive in _DIRECTIVE.finditer(comment):
        names += [_EVERY_RULE] if directive[1] is None else directive[1].replace(",", " ").split()
    return names


class Suppressions:
    def __init__(self, path: str, comments: Iterable[tuple[Span, str]], read: Callable[[str], str]) -> None:
        self._path = path
        self._read = read
        self._comments = {span.line: (span, text) for span, text in comments if _DIRECTIVE.search(text)}
        self._names = {path: {line: _named_rules(text) for line, (_, text) in self._comments.items()}}
        self._used: set[tuple[str, int, str]] = set()

    def _in_file(self, path: str) -> dict[int, list[str]]:
        if path not in self._names:
            lines = enumerate(split_lines(self._read(path)), 1)
            self._names[path] = {number: _named_rules(line) for number, line in lines if "tile-lint" in line}
        return self._names[path]

    def silences(self, found: Finding) -> bool:
        """Whether a comment on one of the finding's lines, or on a macro call that led there, names its rule."""
        matches = {
            (span.path, line, name)
            for span in (found.span, *found.calls)
            for line in range(span.line, span.end_line + 1)
            for name in self._in_file(span.path).get(line, ())
            if name in (found.rule, _EVERY_RULE)
        }
        self._used |= matches
        return bool(matches)

    def unused(self, understood: Iterable[KernelFunction], selected: Container[str]) -> Iterator[Finding]:
        """Comments that silence nothing, on lines where we would have seen the mistake if there were one."""
        judged = self._judged_lines(understood) if self._comments else set()
        for line, (span, text) in self._comments.items():
            names = self._names[self._path][line]
            for name in names:
                if name != _EVERY_RULE and name not in rule_names():
                    message = f"There is no rule `{name}`.{did_you_mean(name, rule_names())}"
                    yield Finding("unused-ignore", span, message)
                elif name in selected and line in judged and (self._path, line, name) not in self._used:
                    message = f"This line has no `{name}` finding to silence. Remove the suppression."
                    fix = self._removal(span) if len(names) == 1 and _DIRECTIVE.fullmatch(text.rstrip()) else None
                    yield Finding("unused-ignore", span, message, fix=fix)

    def _judged_lines(self, understood: Iterable[KernelFunction]) -> set[int]:
        lines: set[int] = set()
        for function in understood:
            for each in function.specialisations:
                if each.kernel and all(given.source != "sample" for given in each.arguments.values()):
                    spans = [stmt.origin.span for stmt in statements(each.kernel.body)]
                    lines.update(n for s in spans if s.path == self._path for n in range(s.line, s.end_line + 1))
        return lines

    def _removal(self, comment: Span) -> Fix:
        code = split_lines(self._read(self._path))[comment.line - 1][: comment.column - 1]
        return Fix("Remove the suppression", (Edit(comment._replace(column=len(code.rstrip()) + 1), ""),), safe=True)
