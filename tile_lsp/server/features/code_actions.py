"""Quick fixes, fix-all, "ignore this rule here", and the commands of the kernel at the cursor."""

import re
from collections.abc import Iterator

from lsprotocol import types

from tile_compiler.findings import Edit
from tile_compiler.source import Span
from tile_lsp.server.answers import Checked, KernelSummary, Problem
from tile_lsp.server.app import Server
from tile_lsp.server.documents import Document
from tile_lsp.server.features.commands import PIN_ARGUMENTS, kernel_commands
from tile_lsp.server.features.diagnostics import diagnostic, rule_links

FIX_ALL = "source.fixAll.tile-lint"
OPTIONS = types.CodeActionOptions(
    code_action_kinds=[types.CodeActionKind.QuickFix, types.CodeActionKind.Refactor, FIX_ALL]
)

_IGNORE_LIST = re.compile(r"#\s*tile-lint:\s*ignore\s*\[[^\]]*\w(?=\s*\]\s*$)")
_CANNOT_IGNORE = ("syntax-error", "unused-ignore")


async def code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    current = await ls.scheduler.current(params.text_document.uri)
    if not current:
        return []
    document, checked = current[0].document, current[1]
    first, last = params.range.start.line + 1, params.range.end.line + 1
    only = params.context.only
    # VS Code asks at every cursor move, and would light its bulb on every line. It has the lenses for that.
    unasked = ls.settings.views and not only and params.context.trigger_kind == types.CodeActionTriggerKind.Automatic

    def touched(span: Span) -> bool:
        return span.line <= last and first <= span.end_line

    def wanted(kind: str) -> bool:
        return not only or any(not prefix or (kind + ".").startswith(prefix + ".") for prefix in only)

    actions: list[types.CodeAction] = []
    if wanted(types.CodeActionKind.QuickFix):
        actions += _quick_fixes(ls, document, checked, [each for each in checked.problems if touched(each.span)])
    if wanted(types.CodeActionKind.Refactor) and not unasked:
        for kernel in [kernel for kernel in checked.kernels if touched(kernel.span)]:
            actions += _kernel_actions(ls, document, kernel)
    # A save may come right after a key, when only the quick pass is in.
    fixable = (only and not checked.complete) or any(each.fix and each.fix.safe for each in checked.problems)
    if wanted(FIX_ALL) and not unasked and fixable:
        actions += await _fix_all(ls, document.uri)
    return actions


def _kernel_actions(ls: Server, document: Document, kernel: KernelSummary) -> Iterator[types.CodeAction]:
    """Their kind is `refactor` because VS Code leaves `source` actions out of its quick menu."""
    for command in kernel_commands(ls, document.uri, kernel):
        action = types.CodeAction(title=command.title, kind=types.CodeActionKind.Refactor, command=command)
        if command.command == PIN_ARGUMENTS and kernel.pin:
            action.command, action.edit = None, ls.workspace_edit([kernel.pin])
        yield action


def _quick_fixes(
    ls: Server, document: Document, checked: Checked, problems: list[Problem]
) -> Iterator[types.CodeAction]:
    links = rule_links(ls, checked) if problems else {}

    def action(problem: Problem, title: str, edits: tuple[Edit, ...], preferred: bool) -> types.CodeAction:
        return types.CodeAction(
            title=title,
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[diagnostic(ls, document, problem, links)],
            is_preferred=preferred,
            edit=ls.workspace_edit(edits),
        )

    for problem in problems:
        if problem.fix:
            yield action(problem, problem.fix.title, problem.fix.edits, True)
    for problem in problems:
        if problem.code in links and problem.code not in _CANNOT_IGNORE and (edit := _suppression(document, problem)):
            yield action(problem, f"Ignore {problem.code} on this line", (edit,), False)


def _suppression(document: Document, problem: Problem) -> Edit | None:
    """A comment on any of the finding's lines silences it. This takes the first that can end in one."""
    for number in range(problem.span.line, problem.span.end_line + 1):
        line = document.line(number).rstrip()
        if not line.endswith("\\") and not any(line.count(quotes) % 2 for quotes in ('"""', "'''")):
            listed = _IGNORE_LIST.search(line)
            column = (listed.end() if listed else len(line)) + 1
            text = f", {problem.code}" if listed else f"  # tile-lint: ignore[{problem.code}]"
            return Edit(Span(document.path, number, column, number, column), text)
    return None


async def _fix_all(ls: Server, uri: str) -> list[types.CodeAction]:
    """Editors run this on save, so it takes only the fixes that cannot change a working kernel."""
    answer = await ls.scheduler.ask(uri, "fixed_text", str)
    if not answer or answer[1] == answer[0].text:
        return []
    edit = ls.workspace_edit([answer[0].edit_towards(answer[1])])
    return [types.CodeAction(title="Apply all safe tile-lint fixes", kind=FIX_ALL, edit=edit)]
