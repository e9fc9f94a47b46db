"""The hover on a statement: the lines of generated code that it became."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from tile_compiler.driver import Compilation
from tile_compiler.generated import Generated
from tile_compiler.ir.statements import For, Launch, Parallel, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.lowering import lower
from tile_compiler.source import Origin, Span
from tile_lsp.server.markdown import code, fenced, paragraphs, prose
from tile_lsp.server.worker.listing import language_of, why_no_code

MAX_LINES = 24
_MAX_NOTES = 3


def _key(origin: Origin) -> tuple[Span, tuple[Span, ...]]:
    return origin.span, origin.calls


def code_hover(compilation: Compilation, own: Sequence[Stmt], around: Sequence[Stmt]) -> str:
    """`own` are the statements that the hovered line made; `around` enclose them, outermost first."""
    generated = lower(compilation).generated
    if generated is None:
        return prose(f"No preview: {why_no_code(compilation)}")
    # Vector width and the spread over threads are decided for the loop as a whole.
    loop = next(filter(_is_spread, reversed(around)), None)
    if loop and set(loop.blocks()[0]) <= set(own):
        own = [loop]
    runs, merged = _runs(generated, own), None
    if loop and not runs:
        runs, merged = _runs(generated, [loop]), f"Merged into the loop on line {loop.origin.span.line}."
    if not runs:
        return "This statement needs no code of its own: it is folded into its uses, or only guides the compiler."
    if launches := [stmt for stmt in own if isinstance(stmt, Launch)]:
        own, runs = launches, runs[:1]
    notes = _notes(generated, own) or _notes(generated, [loop] if loop else _with_bodies(own))
    language = "CUDA" if generated.language == "cuda" else "AscendC"
    label = f"*tile-lint's {language} for {code(compilation.specialisation.target.name)}*"
    lead = f"**{prose(notes)}** \N{MIDDLE DOT} {label}" if notes else label
    return paragraphs(lead, merged, fenced(_excerpt(generated, runs), language_of(generated)))


def _is_spread(stmt: Stmt) -> bool:
    return isinstance(stmt, Parallel) or (isinstance(stmt, For) and stmt.kind == "vectorized")


def _notes(generated: Generated, own: Sequence[Stmt]) -> str:
    keys = {_key(stmt.origin) for stmt in own}
    notes = dict.fromkeys(note for origin, note in generated.notes.items() if _key(origin) in keys)
    return "; ".join(list(notes)[:_MAX_NOTES])


def _with_bodies(own: Sequence[Stmt]) -> list[Stmt]:
    """A launch stands for its header alone; its body is the whole listing."""
    return [inner for stmt in own for inner in ([stmt] if isinstance(stmt, Launch) else statements((stmt,)))]


def _runs(generated: Generated, own: Sequence[Stmt]) -> list[list[int]]:
    """The statements' lines, in unbroken stretches. A pipelined copy has one in the prologue and one in the loop."""
    keys = {_key(stmt.origin) for stmt in _with_bodies(own)}
    mine = [number for number, line in enumerate(generated.lines) if line.origin and _key(line.origin) in keys]
    return [[number for _, number in run] for _, run in groupby(enumerate(mine), lambda pair: pair[1] - pair[0])]


def _excerpt(generated: Generated, runs: list[list[int]]) -> str:
    stretches = [textwrap.dedent("\n".join(generated.lines[number].text for number in run)) for run in runs]
    lines = "\n// ...\n".join(stretches).split("\n")
    if len(lines) > MAX_LINES + 1:
        # The instruction that matters tends to come last, after the lines that set it up.
        half = MAX_LINES // 2
        lines[half:-half] = [f"// ... {len(lines) - MAX_LINES} more lines: see Show generated code"]
    return "\n".join(lines)
