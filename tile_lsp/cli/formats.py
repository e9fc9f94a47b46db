"""Findings for programs: JSON, GitHub annotations and SARIF."""

import json
import os
from collections.abc import Sequence

from tile_compiler.findings import Finding
from tile_compiler.rules import rule
from tile_compiler.source import Span
from tile_lsp import __version__
from tile_lsp.cli.terminal import printable, shown_path


def as_json(findings: Sequence[Finding]) -> str:
    def start(span: Span) -> dict[str, object]:
        return {"path": shown_path(span.path), "line": span.line, "column": span.column}

    items = [
        {
            **start(found.span),
            "end_line": found.span.end_line,
            "end_column": found.span.end_column,
            "rule": found.rule,
            "severity": found.severity,
            "message": found.message,
            "related": [{**start(other.span), "message": other.message} for other in found.related],
        }
        for found in findings
    ]
    return json.dumps(items, indent=2)


def _workflow_text(text: str, *, in_property: bool = False) -> str:
    """Escapes as GitHub's workflow commands require, so that a message cannot start a command of its own."""
    for special in "%\r\n:," if in_property else "%\r\n":
        text = text.replace(special, f"%{ord(special):02X}")
    return printable(text)


def as_github(findings: Sequence[Finding]) -> str:
    lines = []
    for found in findings:
        span = found.span
        properties: dict[str, object] = {"title": f"tile-lint ({found.rule})", "file": shown_path(span.path)}
        properties |= {"line": span.line, "endLine": span.end_line}
        if span.line == span.end_line:  # GitHub rejects columns on an annotation of several lines.
            properties |= {"col": span.column, "endColumn": span.end_column}
        listed = ",".join(f"{key}={_workflow_text(str(value), in_property=True)}" for key, value in properties.items())
        related = (f"{shown_path(other.span.path)}:{other.span.line}: {other.message}" for other in found.related)
        message = _workflow_text("\n".join((found.message, *related)))
        lines.append(f"::{'notice' if found.severity == 'hint' else found.severity} {listed}::{message}")
    return "\n".join(lines)


def as_sarif(findings: Sequence[Finding]) -> str:
    from pathlib import Path
    from urllib.parse import quote

    def artifact(span: Span) -> dict[str, str]:
        path = Path(shown_path(span.path))
        return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))}

    def region(span: Span) -> dict[str, int]:
        return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), span[1:], strict=True))

    def location(span: Span) -> dict[str, object]:
        return {"physicalLocation": {"artifactLocation": artifact(span), "region": region(span)}}

    def text(message: str) -> dict[str, str]:
        # In a SARIF message `[x](y)` is a link, and `A[i](j)` is only code.
        return {"text": message.replace("](", "] (")}

    def result(found: Finding) -> dict[str, object]:
        return {
            "ruleId": found.rule,
            "level": "note" if found.severity == "hint" else found.severity,
            "message": text(found.message),
            "locations": [location(found.span)],
            "relatedLocations": [
                {"id": number, **location(other.span), "message": text(other.message)}
                for number, other in enumerate(found.related)
            ],
        }

    rules = [
        {
            "id": each.name,
            "shortDescription": {"text": each.summary},
            "help": {"text": each.page, "markdown": each.page},
        }
        for each in map(rule, sorted({found.rule for found in findings}))
    ]
    run = {
        "tool": {"driver": {"name": "tile-lint", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [result(found) for found in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


FORMATS = {"json": as_json, "github": as_github, "sarif": as_sarif}
