"""The numbers that a kernel's expressions come to."""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import For, Launch, Parallel
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.source import Origin, Span
from tile_lsp.server.answers import Hint
from tile_lsp.server.worker.analysed import AnalysedFile
from tile_lsp.server.worker.describe import counted, declared_buffers, fragment_of, launch_size, shape_and_size


def inlay_hints(file: AnalysedFile, first: int, last: int) -> list[Hint]:
    labels: dict[Span, set[str]] = {}
    for kernel in file.kernels:
        facts = kernel.previewed.facts
        for origin, label in _labels(facts) if facts else ():
            span = origin.span
            if span.path == file.path and first <= span.end_line <= last:
                if file.line(span.end_line)[span.end_column - 1 :].startswith(":"):
                    span = span._replace(end_column=span.end_column + 1)
                labels.setdefault(span, set()).add(f"{label} (sampled)" if origin.sampled else label)
    # A macro that is called with different sizes has no one answer.
    return [Hint(span, found.pop()) for span, found in sorted(labels.items()) if len(found) == 1]


def _labels(facts: Facts) -> Iterator[tuple[Origin, str]]:
    for buffer in declared_buffers(facts.kernel):
        yield buffer.origin, _buffer_label(facts, buffer)
    for stmt in statements(facts.kernel.body):
        match stmt:
            case Launch():
                yield stmt.origin, launch_size(facts.kernel, stmt)
            case Parallel() if all(map(constant, stmt.extents)):
                yield stmt.origin, show_shape(stmt.extents)
            case For() if constant(stmt.extent):
                yield stmt.origin, counted(stmt.extent, "step")
            case Copy() | AtomicTile() if stmt.corner:
                region = stmt.dst if stmt.corner == "dst" else stmt.src
                if isinstance(region, Region):
                    yield stmt.origin.at(stmt.corner), _extents(region)


def _buffer_label(facts: Facts, buffer: Buffer) -> str:
    fragment = fragment_of(facts, buffer) if buffer.scope is Scope.FRAGMENT else None
    return shape_and_size(buffer) + (f", {fragment.layout.slot_count} per thread" if fragment else "")


def _extents(region: Region) -> str:
    """Every axis, so that a tile that lands on the wrong ones shows."""
    return f"spans {'x'.join(map(show, region.extents))}"
