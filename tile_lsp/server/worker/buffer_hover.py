"""The hover on a buffer: what it is, where it lives, and how it is laid out."""

from collections.abc import Iterator, Mapping

from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.generated import Placement
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import Allocate
from tile_compiler.ir.traverse import statements
from tile_compiler.lowering import lower
from tile_lsp.server.markdown import code, fenced, paragraphs, prose
from tile_lsp.server.worker.describe import counted, fragment_of, layouts_of, shape_and_size, size
from tile_lsp.server.worker.picture import picture

_CAUSES = {
    "gemm": "set by the GEMM",
    "annotation": "set by the annotation",
    "thread-level access": "forced by the thread-level access",
    "constant index": "forced by the constant index",
    "propagated": "taken from the statement",
    "chosen": "chosen for the statement",
}


def buffer_hover(compilation: Compilation, facts: Facts, buffer: Buffer) -> str:
    parts = [f"{buffer.scope.value} {shape_and_size(buffer)}"]
    if buffer.bytes is not None and buffer.bytes >= 1024:
        parts[0] += f" ({buffer.bytes:,} bytes)"
    if buffer.origin.sampled:
        parts.append(f"with sampled `{', '.join(sorted(buffer.origin.sampled))}`")
    if buffer.base:
        parts.append(f"a view of `{buffer.storage.name}`")
    heading = f"**{code(buffer.name)}**: {prose(', '.join(parts))}"
    if buffer.scope is Scope.FRAGMENT:
        return paragraphs(heading, *_fragment(facts, buffer))
    generated = None if buffer.scope is Scope.GLOBAL else lower(compilation).generated
    placements = generated.placements if generated else {}
    memory = ", ".join(_memory(placements.get(buffer.storage), facts, buffer))
    return paragraphs(heading, prose(memory), prose(_overlaps(placements, facts, buffer.storage)))


def _overlaps(placements: Mapping[Buffer, Placement], facts: Facts, buffer: Buffer) -> str:
    """Each launch has an arena of its own, and on Ascend each scope."""
    launches = (
        [stmt.buffer for stmt in statements((launch,)) if isinstance(stmt, Allocate)]
        for launch in facts.kernel.launches
    )
    own = placements.get(buffer)
    names = [
        f"`{other.name}`"
        for other in next((allocated for allocated in launches if buffer in allocated), ())
        if own and other is not buffer and other.scope is buffer.scope and (theirs := placements.get(other))
        if theirs.offset < own.offset + own.bytes and own.offset < theirs.offset + theirs.bytes
    ]
    return f"Shares its bytes with {', '.join(names)}." if names else ""


def _memory(placement: Placement | None, facts: Facts, buffer: Buffer) -> Iterator[str]:
    if placement:
        yield f"Arena offset {placement.offset:,}"
        if placement.stages > 1:
            yield f"{placement.stages} stages, {size(placement.bytes)} in all"
    layout = next(filter(None, (layouts.memory.get(buffer.storage) for layouts in layouts_of(facts))), None)
    if layout or (placement and buffer.scope is Scope.SHARED):
        yield str(layout or "row-major")


def _fragment(facts: Facts, buffer: Buffer) -> Iterator[str]:
    fragment = fragment_of(facts, buffer)
    if fragment is None:
        yield "Its layout is not known."
        return
    layout = fragment.layout
    held = f"{counted(layout.slot_count, 'element')} in each of {counted(layout.thread_count, 'thread')}"
    if layout.is_replicated:
        held = "Every thread holds all of it"
    elif layout.copies > 1:
        held += f", each element in {layout.copies} threads (the first is shown)"
    yield f"{held}. Layout {_CAUSES[fragment.reason]} on line {fragment.origin.span.line}."
    if not layout.is_replicated and (drawn := picture(layout)):
        yield fenced(drawn, "text")
