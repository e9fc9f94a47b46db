"""Arguments from outside the code: `--arg`, `# <typecheck>` comments and the settings."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tile_compiler.evaluate.discovery import Entry
from tile_compiler.evaluate.host.functions import Builtin
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.results import Source
from tile_compiler.evaluate.run import Override
from tile_compiler.evaluate.scopes import Frame
from tile_compiler.evaluate.signals import Exhausted, Raised
from tile_compiler.evaluate.targets import is_target, named_target
from tile_compiler.evaluate.values import Failed, Unknown
from tile_compiler.findings import Finding
from tile_compiler.limits import MAX_HOST_STEPS
from tile_compiler.source import Span
from tile_compiler.spelling import did_you_mean
from tile_compiler.syntax.tree import Statement, embedded
from tile_compiler.targets import TARGETS, Target

_MARK = re.compile(r"[#\s]+<typecheck>")


class Directive(NamedTuple):
    span: Span
    line: Statement
    values: Mapping[str, ast.keyword]
    entry: Entry | None
    target: Target | None


def read_directives(
    comments: Sequence[tuple[Span, str]], entries: Sequence[Entry]
) -> tuple[list[Directive], list[Finding]]:
    directives, findings = [], []
    for span, text in comments:
        if "<typecheck>" not in text or not (mark := _MARK.match(text)):
            continue
        # Read as a call, whose two characters stand where the mark ends.
        arguments = text[mark.end() :]
        line = embedded(span._replace(column=span.column + mark.end() - 2), f"f({arguments}\n)")
        node = line.nodes[0] if len(line.nodes) == 1 else None
        if not isinstance(node, ast.Expr) or not isinstance(node.value, ast.Call):
            message = "This comment does not parse. Write `# <typecheck> M=1024, dtype=T.float16`."
            findings.append(Finding("syntax-error", span, message))
            continue
        values = {keyword.arg: keyword for keyword in node.value.keywords if keyword.arg}
        reserved = {name: values.pop(name) for name in ("kernel", "target") if name in values}
        given = {name: line.source(keyword.value).strip("'\"") for name, keyword in reserved.items()}
        entry = _subject(span, given.get("kernel"), entries)
        problems = {}
        if entry is None and "kernel" in given:
            advice = did_you_mean(given["kernel"], (other.line.name for other in entries))
            problems[reserved["kernel"]] = f"This file has no kernel `{given['kernel']}`.{advice}"
        if not is_target(given.get("target", "auto")):
            problems[reserved["target"]] = f"`{given['target']}` is not a target. Use one of {', '.join(TARGETS)}."
        for name, keyword in values.items():
            if entry and not any(name in other.line.words for other in entries) and not entry.owner:
                problems[keyword] = (
                    f"`{entry.line.name}` has no argument `{name}`.{did_you_mean(name, entry.line.words)}"
                )
        findings += [Finding("bad-argument", line.span(keyword), message) for keyword, message in problems.items()]
        directives.append(Directive(span, line, values, entry, named_target(given.get("target", ""))))
    return directives, findings


def _subject(span: Span, name: str | None, entries: Sequence[Entry]) -> Entry | None:
    """The kernel that it names, else the one that it is in or above, else the last."""
    if name is not None:
        return next((entry for entry in entries if name in (line.name for line in (entry.line, *entry.kernels))), None)
    return next(
        (entry for entry in entries if entry.line.whole_span.end_line >= span.line), entries[-1] if entries else None
    )


def _value(m: Machine, line: Statement, node: ast.expr) -> object:
    """Any expression of the module. As in TileLang's own server, `name` and `x.name` are otherwise "name"."""
    with m.aside(Frame(m.root.scope, line)), m.budget(MAX_HOST_STEPS):
        try:
            value = m.evaluate(node)
        except (Raised, Exhausted) as error:
            return Failed(str(error))
    if isinstance(value, Unknown | Builtin) and isinstance(node, ast.Name | ast.Attribute):
        word = node.id if isinstance(node, ast.Name) else node.attr
        return {"true": True, "false": False}.get(word, word)
    return (
        Failed(f"the value `{line.source(node)}` is not known: {value.reason}") if isinstance(value, Unknown) else value
    )


def comment_overrides(m: Machine, directive: Directive) -> dict[str, Override]:
    values = directive.values.items()
    return {
        name: Override(_value(m, directive.line, given.value), "typecheck", directive.span) for name, given in values
    }


def text_overrides(m: Machine, texts: Mapping[str, str], source: Source) -> dict[str, Override]:
    overrides = {}
    for name, text in texts.items():
        line = embedded(Span(m.root.tree.path, 1, 1, 1, 1), text.strip())
        node = line.nodes[0] if len(line.nodes) == 1 else None
        value = _value(m, line, node.value) if isinstance(node, ast.Expr) else Failed(f"`{name}={text}` does not parse")
        overrides[name] = Override(value, source)
    return overrides
