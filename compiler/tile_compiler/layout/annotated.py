"""Reads the layouts that users write."""

from __future__ import annotations

from math import prod

from tile_compiler.ir.arith import counter, product, substitute, unflatten
from tile_compiler.ir.buffers import Buffer, row_major, static
from tile_compiler.ir.expr import index, linear, terms_of
from tile_compiler.layout.algebra import Layout, from_threads, replicated
from tile_compiler.layout.derive import pieces_of
from tile_compiler.layout.memory import Mapped, MemoryLayout, swizzle_for
from tile_compiler.ops.layouts import FragmentLayout, IndexLayout, NamedLayout

_BANK_SWIZZLES = {
    "make_full_bank_swizzled_layout": 128,
    "make_half_bank_swizzled_layout": 64,
    "make_quarter_bank_swizzled_layout": 32,
}


def thread_layout(written: object, shape: tuple[int, ...], threads: range) -> Layout | None:
    """A `T.Fragment` for a tile of as many elements, if its thread map can be written in digits."""
    if isinstance(written, NamedLayout) and written.name == "make_fully_replicated_layout_fragment":
        return replicated(shape, threads)
    own_shape = static(written.shape) if isinstance(written, FragmentLayout) else None
    if not isinstance(written, FragmentLayout) or own_shape is None or prod(own_shape) != prod(shape):
        return None
    element = counter("element", prod(shape))
    values = dict(zip(written.vars, unflatten(element, own_shape), strict=True))
    thread = linear([(substitute(written.thread, values), 1)])
    replica = written.replica or counter("replica", 1)
    moving, copying = pieces_of(thread, element), pieces_of(thread, replica)
    if moving is None or copying is None or len(moving) + len(copying) != len(terms_of(thread)[0]):
        return None
    found = [(p.scale, p.extent, p.place) for p in moving] + [(p.scale, p.extent, 0) for p in copying]
    digits, span = [], 1
    for scale, extent, stride in sorted(found):
        if scale != span:
            return None
        digits.append((extent, stride))
        span *= extent
    first = terms_of(thread)[1]
    return from_threads(shape, shape, digits, first) if threads.start <= first <= threads.stop - span else None


def memory_layout(written: IndexLayout | NamedLayout, buffer: Buffer) -> MemoryLayout | None:
    """None is row-major. A helper's swizzle is free to differ from TileLang's, as no index can tell."""
    if isinstance(written, NamedLayout):
        if "swizzle" not in written.name:
            return None
        width = _BANK_SWIZZLES.get(written.name)
        return swizzle_for(buffer, width and width * 8 // buffer.dtype.storage_bits)
    anchor = buffer
    if written.shape != buffer.shape:
        anchor = Buffer(buffer.name, written.shape, buffer.dtype, buffer.scope, buffer.origin, base=buffer)
    last = {var: extent - 1 for var, extent in zip(written.vars, written.shape, strict=True)}
    # An axis that a dynamic size feeds reaches its end at the last element.
    extents = [
        index(at.hi + 1)
        if all(var in last and last[var].lo == last[var].hi for var in at.vars)
        else substitute(at, last) + 1
        for at in written.position
    ]
    position = linear([(at * stride, 1) for at, stride in zip(written.position, row_major(extents), strict=True)])
    return Mapped(anchor, written.vars, position, product(extents))
