"""What checking one file comes to, as plain data that can cross processes and be cached."""

import os
import traceback
from typing import NamedTuple

from tile_compiler.findings import Finding
from tile_compiler.source import Span
from tile_lsp.workspace.analysis import Analysis, Request, Workspace, argument_names, selected_rules
from tile_lsp.workspace.edits import apply_fixes
from tile_lsp.workspace.files import InputError, Undecodable

MAX_FIX_ROUNDS = 20


class Outcome(NamedTuple):
    path: str
    findings: tuple[Finding, ...] = ()
    kernels: int = 0
    partial: int = 0
    """Kernels that were checked only in part, or not at all."""
    failures: tuple[str, ...] = ()
    """Why the check cannot be trusted: the file was unusable, or we crashed."""
    obstacles: tuple[str, ...] = ()
    """What stopped each of the partial kernels in which no error was found."""
    arguments: tuple[str, ...] = ()
    """The names that `--arg` can set."""
    fixed: int = 0
    diff: str = ""


def crash_report(place: str, trace: str) -> str:
    """One line; `TILE_LINT_TRACEBACK=1` adds the traceback for a bug report."""
    detail = f"\n{trace}" if os.environ.get("TILE_LINT_TRACEBACK") else " Set TILE_LINT_TRACEBACK=1 for the details."
    cause = trace.strip().splitlines()[-1]
    return f"{place}: internal error ({cause}). This is a bug in tile-lint, not in your code.{detail}"


def failure_message(path: str, error: Exception) -> str:
    is_users = isinstance(error, InputError)
    return str(error) if is_users else crash_report(path, "".join(traceback.format_exception(error)))


def outcome_of(analysis: Analysis) -> Outcome:
    report = analysis.report
    crashes = (crash_report(f"{c.span.path}:{c.span.line}: `{c.kernel}`", c.trace) for c in report.crashes)
    partial = [kernel for kernel in report.kernels if not kernel.understood]
    obstacles = []
    for function, compilations in partial:
        stopped = [each.specialisation.obstacle for each in compilations if each.specialisation.obstacle]
        if stopped and not any(each.errors for each in compilations):
            obstacles.append(f"{function.name_span.line}: `{function.name}` was checked only in part: {stopped[0]}")
    counts, names = (len(report.kernels), len(partial)), tuple(sorted(argument_names(report.kernels)))
    return Outcome(analysis.path, report.findings, *counts, tuple(crashes), tuple(obstacles), names)


def outcome_of_error(workspace: Workspace, request: Request, path: str, error: Exception) -> Outcome:
    if isinstance(error, Undecodable):
        rules = selected_rules(workspace.settings_for(os.path.dirname(path)), request, path)
        found = Finding("syntax-error", Span(path, error.line, 1, error.line, 2), error.cause)
        return Outcome(path, (found,) if found.rule in rules else ())
    return Outcome(path, failures=(failure_message(path, error),))


def fix_all(workspace: Workspace, request: Request, analysis: Analysis, unsafe: bool) -> tuple[Analysis, int]:
    """Applies fixes in memory until none is left. Gives the analysis of the new text, and how many went in."""
    total = 0
    for _ in range(MAX_FIX_ROUNDS):
        offered = (found.fix for found in analysis.report.findings if found.fix and found.severity != "hint")
        fixes = [f for f in offered if (f.safe or unsafe) and all(e.span.path == analysis.path for e in f.edits)]
        if not fixes:
            break
        text, applied = apply_fixes(analysis.text, fixes)
        after = workspace.analyse(analysis.path, request, text)
        if text == analysis.text or _syntax_errors(after) > _syntax_errors(analysis):
            break
        analysis, total = after, total + applied
    return analysis, total


def _syntax_errors(analysis: Analysis) -> int:
    return sum(found.rule == "syntax-error" for found in analysis.report.findings)
