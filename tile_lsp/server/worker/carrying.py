"""Carries what is known of a file's other kernels past an edit that lies within one.

A new line moves every kernel below it, and a moved kernel has to be evaluated again. That is left to the
complete check, so that a key costs the same in a long file as in a short one.
"""

import re
from typing import NamedTuple

from tile_compiler.findings import Edit, Related
from tile_compiler.source import Span, split_lines
from tile_lsp.server.answers import Checked, KernelSummary, Problem
from tile_lsp.server.worker.analysed import is_code
from tile_lsp.workspace.edits import shared_ends

_NAMES_A_LINE = re.compile(r"\blines? \d")
_LEADING_LINE = re.compile(r"(?<=^line )\d+")


class Snapshot(NamedTuple):
    text: str
    target: str | None
    checked: Checked


class KernelEdit(NamedTuple):
    function: str
    span: Span
    """Of the function, before the edit."""
    last_code: int
    """The line on which the function has to end now, if the edit left it whole."""
    added: int
    """How many lines; negative if some were removed."""


def edit_within_kernel(last: Snapshot, text: str) -> KernelEdit | None:
    """None unless the file has several kernel functions, and the edit is to one that the others do not use."""
    kernels = last.checked.kernels
    if len({kernel.name for kernel in kernels}) < 2 or text == last.text:
        return None
    before, after = split_lines(last.text), split_lines(text)
    head, tail = shared_ends(before, after)
    name = next((kernel.name for kernel in reversed(kernels) if kernel.span.line <= head + 1), None)
    own = [kernel.span for kernel in kernels if kernel.name == name]
    if name is None:
        return None
    span = own[0]._replace(end_line=own[-1].end_line)
    if "".join(before[span.end_line : len(before) - tail]).strip():
        return None
    word = re.compile(rf"\b{re.escape(name)}\b")
    for other in (kernel.span for kernel in kernels if kernel.name != name):
        code = "".join(before[other.line - 1 : other.end_line])
        if span.line <= other.line <= span.end_line or (name in code and word.search(code)):
            return None
    added = len(after) - len(before)
    ends = range(max(span.end_line + added, len(after) - tail), span.line - 1, -1)
    return KernelEdit(name, span, next((number for number in ends if is_code(after[number - 1])), 0), added)


def carry_over(earlier: Checked, edit: KernelEdit, fresh: Checked) -> Checked | None:
    """`fresh` knows only the edited function. None if the rest cannot be taken from `earlier` after all."""
    span, own = edit.span, fresh.kernels
    if not own or (own[0].span.line, own[-1].span.end_line) != (span.line, edit.last_code):
        return None

    def is_own(problem: Problem) -> bool:
        edits = problem.fix.edits if problem.fix else ()
        places = (problem.span, *(at for at, _ in (*problem.related, *edits)))
        return any(at.path == span.path and at.line <= span.end_line and span.line <= at.end_line for at in places)

    def moved(at: Span) -> Span:
        below = at.path == span.path and at.line > span.end_line
        return Span(at.path, at.line + edit.added, at.column, at.end_line + edit.added, at.end_column) if below else at

    def moved_problem(problem: Problem) -> Problem:
        related = tuple(Related(moved(at), message) for at, message in problem.related)
        fix = problem.fix and problem.fix._replace(edits=tuple(Edit(moved(at), new) for at, new in problem.fix.edits))
        return problem._replace(span=moved(problem.span), related=related, fix=fix)

    def moved_kernel(kernel: KernelSummary) -> KernelSummary:
        reason = kernel.reason and _LEADING_LINE.sub(renumbered, kernel.reason)
        pin = kernel.pin and Edit(moved(kernel.pin.span), kernel.pin.text)
        return kernel._replace(name_span=moved(kernel.name_span), span=moved(kernel.span), reason=reason, pin=pin)

    def renumbered(line: re.Match[str]) -> str:
        return str(int(line[0]) + edit.added * (int(line[0]) > span.end_line))

    known = {(problem.span, problem.code) for problem in fresh.problems}
    others = [moved_problem(each) for each in earlier.problems if each.code != "syntax-error" and not is_own(each)]
    others = [each for each in others if (each.span, each.code) not in known]
    if edit.added and any(_NAMES_A_LINE.search(each.message) for each in others):
        return None
    kernels = [moved_kernel(kernel) for kernel in earlier.kernels if kernel.name != edit.function]
    problems = sorted((*fresh.problems, *others), key=lambda problem: (problem.span, problem.code))
    codes = {problem.code for problem in problems}
    return fresh._replace(
        problems=tuple(problems),
        kernels=tuple(sorted((*own, *kernels), key=lambda kernel: kernel.name_span)),
        pages=tuple(sorted({page for page in (*fresh.pages, *earlier.pages) if page[0] in codes})),
        dependencies=tuple(dict.fromkeys((*fresh.dependencies, *earlier.dependencies))),
    )
