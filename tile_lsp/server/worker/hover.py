"""Works out what lies under the cursor: a buffer, a statement or a kernel."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import Allocate, Launch, Stmt
from tile_compiler.ir.traverse import statements, with_parents
from tile_compiler.lowering import lower
from tile_compiler.source import Span
from tile_lsp.server.markdown import code, prose, sections
from tile_lsp.server.worker.analysed import AnalysedFile, PlacedKernel, covers, indentation, is_code, places_of
from tile_lsp.server.worker.buffer_hover import buffer_hover
from tile_lsp.server.worker.code_hover import code_hover
from tile_lsp.server.worker.describe import declared_buffers
from tile_lsp.server.worker.kernel_hover import argument_hover, kernel_hover
from tile_lsp.server.worker.listing import why_no_code
from tile_lsp.server.worker.session import Session

_NAME = re.compile(r"(?<![.\w])\w+\b(?!=[^=])")
_BARE_HEADER = re.compile(r"\s*(?:if|elif|else|for|with)\b")
_BRANCH = re.compile(r"\s*(?:if|elif|else)\b")
_MAKES_CODE = re.compile(r"\s*(?:[\w.]+\(|\w+\[.*\]\s*\S*=)")
"""A call on its own, or a store."""


class _Hit(NamedTuple):
    kernel: PlacedKernel
    compilation: Compilation
    facts: Facts
    own: list[Stmt]
    around: tuple[Stmt, ...]


def hover(session: Session, path: str, target: str | None, line: int, column: int) -> str | None:
    file = session.file(path, target, line, line)
    if file is None or not is_code(file.line(line)):
        return None
    names = _NAME.finditer(file.line(line))
    name = next((found[0] for found in names if found.start() < column <= found.end()), None)
    home = next((kernel for kernel in file.kernels if covers(kernel.span, path, line)), None)
    # A macro has code only as part of a kernel, which may be in another open file.
    users = [other for other in session.analysed() if other is file or path in other.analysis.dependencies]
    kernels = [*filter(None, [home]), *(kernel for user in users for kernel in user.kernels if kernel is not home)]
    hit = next(_hits(kernels, path, line, line), None)
    if hit is None and _BARE_HEADER.match(file.line(line)):
        # `else`, and what is decided at compile time, is no statement of its own. It stands for its block.
        hit = next(_hits(kernels, path, line, file.last_line_of_block(Span(path, line, 1, line, 1))), None)
        hit = hit if hit and hit.around else None
    if hit is None:
        return home and sections(argument_hover(home.previewed, name), _without_statement(file, home, line, name))

    buffer = _operand(hit, path, line, column, name) or _named(hit.facts, name, line)
    about_argument = argument_hover(hit.compilation, name) if home and not buffer else None
    allocated = [stmt.buffer for stmt in hit.own if isinstance(stmt, Allocate)]
    if len(hit.own) == len(allocated) == 1 and allocated[0].scope is not Scope.VAR:
        buffer = buffer or allocated[0]
    is_launch = any(isinstance(stmt, Launch) for stmt in hit.own)
    return sections(
        _other_arguments(hit),
        about_argument,
        buffer_hover(hit.compilation, hit.facts, buffer) if buffer else None,
        kernel_hover(hit.kernel) if is_launch else None,
        code_hover(hit.compilation, hit.facts, hit.own, hit.around)
        if lower(hit.compilation).generated or not is_launch
        else None,
    )


def _hits(kernels: list[PlacedKernel], path: str, first: int, last: int) -> Iterator[_Hit]:
    """A later specialisation may take a branch that the first does not."""
    for kernel in kernels:
        for compilation in kernel.report.compilations:
            facts = compilation.facts
            found: dict[tuple[Span, ...], list[tuple[Stmt, tuple[Stmt, ...]]]] = {}
            for stmt, around in with_parents(facts.kernel.body) if facts else ():
                places = places_of(stmt.origin)
                within = (at.path == path and at.line <= last and first <= at.end_line for at in places)
                depth = next((n for n, inside in enumerate(within) if inside), None)
                if depth is not None:
                    found.setdefault(places[depth + 1 :], []).append((stmt, around))
            if facts and found:
                # Of a macro that is called several times, the first call is shown.
                shown = next(iter(found.values()))
                yield _Hit(kernel, compilation, facts, [stmt for stmt, _ in shown], shown[0][1])


def _other_arguments(hit: _Hit) -> str | None:
    """Says so if the line has code only for other arguments than the previewed ones."""
    own, usual = (each.specialisation.arguments for each in (hit.compilation, hit.kernel.previewed))
    values = {name: given.value for name, given in own.items() if name not in usual or usual[name].value != given.value}
    return f"With {code(', '.join(f'{name}={value}' for name, value in values.items()))}:" if values else None


def _operand(hit: _Hit, path: str, line: int, column: int, name: str | None) -> Buffer | None:
    """By its place, since a macro's parameter or an alias has another name than the buffer."""
    for stmt in hit.own if name else ():
        for access in stmt.accesses():
            span = stmt.origin.parts.get(access.part)
            starts_here = span and covers(span, path, line) and span.line == line
            if span and starts_here and span.column <= column < span.column + len(name or ""):
                buffer = access.region.buffer
                # An op may work on a temporary that stands in for the operand.
                return buffer if buffer.origin.span != stmt.origin.span else None
    return None


def _named(facts: Facts, name: str | None, line: int) -> Buffer | None:
    """The one declared last above the line, as a name may be used again in a later launch."""
    accessed = (access.region.buffer for stmt in statements(facts.kernel.body) for access in stmt.accesses())
    found = [buffer for buffer in declared_buffers(facts.kernel) if buffer.name == name]
    found = found or [buffer for buffer in accessed if buffer.name == name] if name else []
    above = [buffer for buffer in found if buffer.origin.span.line <= line]
    return above[-1] if above else next(iter(found), None)


def _without_statement(file: AnalysedFile, kernel: PlacedKernel, line: int, name: str | None) -> str | None:
    facts = kernel.previewed.facts
    buffer = _named(facts, name, line) if facts else None
    about_buffer = buffer_hover(kernel.previewed, facts, buffer) if facts and buffer else None
    in_header = file.line(line).lstrip().startswith(("@", "def "))
    if not buffer and in_header and _is_kernel_header(file, kernel, line):
        return kernel_hover(kernel)
    return sections(_why_nothing(file, kernel, line), about_buffer)


def _why_nothing(file: AnalysedFile, kernel: PlacedKernel, line: int) -> str | None:
    """None for host code, which is left to other tools."""
    compilation, facts = kernel.previewed, kernel.previewed.facts
    launches = [launch.origin.span for launch in facts.kernel.launches] if facts else []
    in_launch = any(span.path == file.path and span.line < line <= file.last_line_of_block(span) for span in launches)
    if not in_launch and (launches or line <= kernel.report.function.name_span.line):
        return None
    if not lower(compilation).generated:
        return prose(f"No preview: {why_no_code(compilation)}")
    if branch := _branch_that_is_off(file, facts, line):
        return prose(
            f"No code: the branch on line {branch} is off for the current arguments. "
            "A `# <typecheck>` comment can choose others."
        )
    return "This line makes no code of its own: it is worked out at compile time, or folded into its uses."


def _branch_that_is_off(file: AnalysedFile, facts: Facts | None, line: int) -> int | None:
    """The outermost branch around the line that has kernel statements in its text, and gave none."""
    made = {
        span.line
        for stmt in (statements(facts.kernel.body) if facts else ())
        for span in places_of(stmt.origin)
        if span.path == file.path
    }
    found, depth = None, indentation(file.line(line)) + 1
    for number in range(line, 0, -1):
        text = file.line(number)
        if is_code(text) and indentation(text) < depth:
            depth = indentation(text)
            if _BRANCH.match(text):
                body = range(number + 1, file.last_line_of_block(Span(file.path, number, 1, number, 1)) + 1)
                if made.isdisjoint(body) and any(_MAKES_CODE.match(file.line(inner)) for inner in body):
                    found = number
    return found


def _is_kernel_header(file: AnalysedFile, kernel: PlacedKernel, line: int) -> bool:
    """As opposed to the header of a macro or helper in the same factory."""
    definition = next((n for n in range(line, len(file.lines) + 1) if file.line(n).lstrip().startswith("def ")), line)
    function = kernel.report.function
    return definition == function.name_span.line or file.line(definition).split("(")[0].split()[-1] == function.name
