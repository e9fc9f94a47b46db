"""Publishes a file's findings, and what else the client should know once it is checked."""

from collections.abc import Mapping

from lsprotocol import types

from tile_compiler.source import Span
from tile_compiler.targets import TARGETS
from tile_lsp.server.answers import Checked, Problem
from tile_lsp.server.app import Server
from tile_lsp.server.documents import Document
from tile_lsp.server.scheduler import Revision

STATUS = "tile-lint/status"

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "hint": types.DiagnosticSeverity.Hint,
}
_FADED = ("unused-buffer", "unused-ignore")


def publish(ls: Server, revision: Revision, checked: Checked) -> None:
    document = revision.document
    links = rule_links(ls, checked)
    ls.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(
            uri=document.uri,
            version=document.version,
            diagnostics=[diagnostic(ls, document, problem, links) for problem in checked.problems],
        )
    )
    for trace in checked.traces:
        ls.log_failure(trace)
    if ls.settings.views:
        ls.protocol.notify(STATUS, _status(revision, checked))
    # After an edit the client asks again by itself.
    if not revision.edited and ls.client_has("workspace.inlay_hint.refresh_support"):
        ls.workspace_inlay_hint_refresh(None)
    if not revision.edited and ls.client_has("workspace.code_lens.refresh_support"):
        ls.workspace_code_lens_refresh(None)


def rule_links(ls: Server, checked: Checked) -> dict[str, str]:
    """Local files, so that the link needs no network and matches the installed version."""
    return {name: ls.scratch_file(f"{name}.md", f"# {name}\n\n{page}", constant=True) for name, page in checked.pages}


def diagnostic(ls: Server, document: Document, problem: Problem, links: Mapping[str, str]) -> types.Diagnostic:
    def location(span: Span) -> types.Location:
        other = document if span.path == document.path else ls.document_at(span.path)
        return types.Location(uri=other.uri, range=other.range(span))

    related = [
        types.DiagnosticRelatedInformation(location=location(place.span), message=place.message)
        for place in problem.related
    ]
    return types.Diagnostic(
        range=document.range(problem.span),
        message=problem.message,
        severity=_SEVERITIES[problem.severity],
        code=problem.code,
        code_description=types.CodeDescription(href=links[problem.code]) if problem.code in links else None,
        source="tile-lint",
        tags=[types.DiagnosticTag.Unnecessary] if problem.code in _FADED else None,
        related_information=related or None,
    )


def _status(revision: Revision, checked: Checked) -> dict[str, object]:
    kernels = [
        {
            "name": kernel.label,
            "firstLine": kernel.span.line - 1,
            "target": kernel.target,
            "state": kernel.state,
            "reason": kernel.reason,
        }
        for kernel in checked.kernels
    ]
    return {"uri": revision.document.uri, "kernels": kernels, "targets": list(TARGETS), "chosenTarget": revision.target}
