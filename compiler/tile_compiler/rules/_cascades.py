"""One buffer of the wrong shape or dtype faults every statement that uses it. That is one mistake."""

from collections.abc import Sequence

from tile_compiler.findings import Finding, Related
from tile_compiler.source import Span

_PROPERTY = {
    "dtype-mismatch": "dtype",
    "element-count-mismatch": "shape",
    "gemm-shape-mismatch": "shape",
    "rank-mismatch": "shape",
    "reduce-shape-mismatch": "shape",
    "out-of-bounds": "shape",
}
"""What each rule finds fault with. Its related places are the declarations of the buffers involved."""


def one_per_buffer(findings: Sequence[Finding]) -> list[Finding]:
    """A finding that points at the same declaration as an earlier one becomes a related place of that one."""
    kept: list[Finding] = []
    first: dict[tuple[str, Span], int] = {}
    for found in findings:
        # A finding with a fix of its own is a slip in that statement, and one that rests on a sample hides nothing.
        keys = [(_PROPERTY[found.rule], place.span) for place in found.related if found.rule in _PROPERTY]
        number = next((first[key] for key in keys if key in first), None)
        if number is None or found.fix:
            first |= dict.fromkeys(() if found.fix or found.sampled else keys, len(kept))
            kept.append(found)
        elif found.span != kept[number].span:
            kept[number] = kept[number]._replace(related=(*kept[number].related, Related(found.span, found.message)))
    return kept
