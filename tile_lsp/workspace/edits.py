"""Applies fixes to text, and finds what an edit changed."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from tile_compiler.findings import Fix
from tile_compiler.source import split_lines


def apply_fixes(text: str, fixes: Iterable[Fix]) -> tuple[str, int]:
    """The new text, and how many fixes went in. One that touches an earlier one waits for the next round."""
    lines = split_lines(text)
    starts = [0, *accumulate(map(len, lines))]
    newline = (lines[0][len(lines[0].rstrip("\r\n")) :] if lines else "") or "\n"
    chosen: list[tuple[int, int, str]] = []
    applied = 0
    for fix in fixes:
        edits = [
            (starts[span.line - 1] + span.column - 1, starts[span.end_line - 1] + span.end_column - 1, new)
            for span, new in fix.edits
        ]
        if not any(start <= stop and begin <= end for start, end, _ in edits for begin, stop, _ in chosen):
            chosen += edits
            applied += 1
    pieces, position = [], 0
    for start, end, new in sorted(chosen, key=lambda edit: edit[:2]):
        pieces += [text[position:start], new.replace("\n", newline)]
        position = end
    return "".join(pieces) + text[position:], applied


def shared_ends(a: Sequence[str], b: Sequence[str]) -> tuple[int, int]:
    """How many lines two texts have in common at the start, and of the rest at the end."""

    def common(a: Sequence[str], b: Sequence[str]) -> int:
        return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))

    head = common(a, b)
    return head, common(a[head:][::-1], b[head:][::-1])
