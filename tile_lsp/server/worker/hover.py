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
from tile_lsp.server.markdown import prose, sections
from tile_lsp.server.worker.analysed import AnalysedFile, PlacedKernel, covers, is_code, places_of
from tile_lsp.server.worker.buffer_hover import buffer_hover
from tile_lsp.server.worker.code_hover import code_hover
from tile_lsp.server.worker.describe import declared_buffers
from tile_lsp.server.worker.kernel_hover import kernel_hover
from tile_lsp.server.worker.listing import why_no_code
from tile_lsp.server.worker.session import Session

_NAME = re.compile(r"(?<![.\w])\w+\b(?!=[^=])")


class _Hit(NamedTuple):
    kernel: PlacedKernel
    compilation: Compilation
    facts: Facts
    own: list[Stmt]
    around: tuple[Stmt, ...]


def hover(session: Session, path: str, target: str | None, line: int, column: int) -> str | None:
    file = session.file(path, target)
    if file is None or not is_code(file.line(line)):
        return None
    names = _NAME.finditer(file.line(line))
    name = next((found[0] for found in names if found.start() < column <= found.end()), None)
    home = next((kernel for kernel in file.kernels if covers(kernel.span, path, line)), None)
    # A macro has code only as part of a kernel, which may be in another open file.
    users = [other for other in session.analysed() if other is file or path in other.analysis.dependencies]
    kernels = [*filter(None, [home]), *(kernel for user in users for kernel in user.kernels if kernel is not home)]
    hit = next(_hits(kernels, path, line), None)
    if hit is None:
        return home and _without_statement(file, home, line, name)

    buffer = _operand(hit, path, line, column, name) or _named(hit.facts, name, line)
    allocated = [stmt.buffer for stmt in hit.own if isinstance(stmt, Allocate)]
    if len(hit.own) == len(allocated) == 1 and allocated[0].scope is not Scope.VAR:
        buffer = buffer or allocated[0]
    is_launch = any(isinstance(stmt, Launch) for stmt in hit.own)
    return sections(
        buffer_hover(hit.compilation, hit.facts, buffer) if buffer else None,
        kernel_hover(hit.kernel) if is_launch else None,
        code_hover(hit.compilation, hit.own, hit.around) if lower(hit.compilation).generated or not is_launch else None,
    )


def _hits(kernels: list[PlacedKernel], path: str, line: int) -> Iterator[_Hit]:
    """A later specialisation may take a branch that the first does not."""
    for kernel in kernels:
        for compilation in kernel.report.compilations:
            facts = compilation.facts
            found: dict[tuple[Span, ...], list[tuple[Stmt, tuple[Stmt, ...]]]] = {}
            for stmt, around in with_parents(facts.kernel.body) if facts else ():
                places = places_of(stmt.origin)
                depth = next((n for n, span in enumerate(places) if covers(span, path, line)), None)
                if depth is not None:
                    found.setdefault(places[depth + 1 :], []).append((stmt, around))
            if facts and found:
                # Of a macro that is called several times, the first call is shown.
                first = next(iter(found.values()))
                yield _Hit(kernel, compilation, facts, [stmt for stmt, _ in first], first[0][1])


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
    compilation, facts = kernel.previewed, kernel.previewed.facts
    if facts and (buffer := _named(facts, name, line)):
        return buffer_hover(compilation, facts, buffer)
    if file.line(line).lstrip().startswith(("@", "def ")) and _is_kernel_header(file, kernel, line):
        return kernel_hover(kernel)
    launches = [launch.origin.span for launch in facts.kernel.launches] if facts else []
    in_launch = any(span.path == file.path and span.line < line <= file.last_line_of_block(span) for span in launches)
    if not in_launch and (launches or line <= kernel.report.function.name_span.line):
        return None
    if not lower(compilation).generated:
        return prose(f"No preview: {why_no_code(compilation)}")
    return prose(
        "This line makes no code of its own: it is settled at compile time, or lies in a branch that is off for the "
        "current arguments. A `# <typecheck>` comment can choose others."
    )


def _is_kernel_header(file: AnalysedFile, kernel: PlacedKernel, line: int) -> bool:
    """As opposed to the header of a macro or helper in the same factory."""
    definition = next((n for n in range(line, len(file.lines) + 1) if file.line(n).lstrip().startswith("def ")), line)
    function = kernel.report.function
    return definition == function.name_span.line or file.line(definition).split("(")[0].split()[-1] == function.name
