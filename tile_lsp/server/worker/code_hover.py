"""The hover on a statement: the lines of generated code that it became."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.generated import Generated
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import For, Launch, Let, Parallel, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.lowering import lower
from tile_compiler.source import Origin, Span
from tile_lsp.server.markdown import code, fenced, paragraphs, prose
from tile_lsp.server.worker.analysed import indentation
from tile_lsp.server.worker.listing import language_of, why_no_code

MAX_LINES = 24
_MAX_NOTES = 3
_COMMENT_WIDTH = 70


def _key(origin: Origin) -> tuple[Span, tuple[Span, ...]]:
    return origin.span, origin.calls


def code_hover(compilation: Compilation, facts: Facts, own: Sequence[Stmt], around: Sequence[Stmt]) -> str:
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
    if not runs and (lets := [stmt for stmt in own if isinstance(stmt, Let)]):
        values = ", ".join(code(f"{stmt.var.name} = {show(stmt.value)}") for stmt in lets[:_MAX_NOTES])
        return f"{values}: folded into its uses, with no code of its own."
    if not runs:
        return "This statement needs no code of its own: it is folded into its uses, or only guides the compiler."
    if launches := [stmt for stmt in own if isinstance(stmt, Launch)]:
        own, runs = launches, runs[:1]
    inner = _notes(generated, [loop] if loop else _with_bodies(own))
    notes = "; ".join((_notes(generated, own) or (inner if len(inner) == 1 else []))[:_MAX_NOTES])
    language = "CUDA" if generated.language == "cuda" else "AscendC"
    sampled = ", with sampled arguments" * any(stmt.origin.sampled for stmt in own)
    label = f"*tile-lint's {language} for {code(compilation.specialisation.target.name)}{sampled}*"
    lead = f"**{prose(notes)}** \N{MIDDLE DOT} {label}" if notes else label
    too_long = sum(map(len, runs)) > MAX_LINES and all(stmt.blocks() and not _is_spread(stmt) for stmt in own)
    lines = _outline(generated, facts, own) if too_long and not launches else _excerpt(generated, runs)
    return paragraphs(lead, merged, fenced(_shortened(lines), language_of(generated)))


def _is_spread(stmt: Stmt) -> bool:
    return isinstance(stmt, Parallel) or (isinstance(stmt, For) and stmt.kind == "vectorized")


def _notes(generated: Generated, own: Sequence[Stmt]) -> list[str]:
    keys = {_key(stmt.origin) for stmt in own}
    return list(dict.fromkeys(note for origin, note in generated.notes.items() if _key(origin) in keys))


def _with_bodies(own: Sequence[Stmt]) -> list[Stmt]:
    """A launch stands for its header alone; its body is the whole listing."""
    return [inner for stmt in own for inner in ([stmt] if isinstance(stmt, Launch) else statements((stmt,)))]


def _runs(generated: Generated, own: Sequence[Stmt]) -> list[list[int]]:
    """The statements' lines, in unbroken stretches. A pipelined copy has one in the prologue and one in the loop."""
    keys = {_key(stmt.origin) for stmt in _with_bodies(own)}
    mine = [number for number, line in enumerate(generated.lines) if line.origin and _key(line.origin) in keys]
    return [[number for _, number in run] for _, run in groupby(enumerate(mine), lambda pair: pair[1] - pair[0])]


def _excerpt(generated: Generated, runs: list[list[int]]) -> list[str]:
    stretches = [textwrap.dedent("\n".join(generated.lines[number].text for number in run)) for run in runs]
    return "\n// ...\n".join(stretches).split("\n")


def _outline(generated: Generated, facts: Facts, own: Sequence[Stmt]) -> list[str]:
    """The shape of a long loop or branch: each statement of its body as a comment, without the code that sets it up."""
    heads: dict[object, Span] = {}
    for top in (stmt for outer in own for block in outer.blocks() for stmt in block):
        # A macro's statements go under its call.
        written = (*top.origin.calls[len(own[0].origin.calls) :], top.origin.span)[0]
        heads |= {_key(stmt.origin): written for stmt in statements((top,))}
    for stmt in own:
        heads.pop(_key(stmt.origin), None)
    numbers = [number for run in _runs(generated, own) for number in run]
    shown: list[tuple[str, bool]] = []
    for head, group in groupby(
        (generated.lines[n] for n in numbers), lambda line: line.origin and heads.get(_key(line.origin))
    ):
        texts = [text for line in group for text in line.text.split("\n")]
        if head is None:
            shown += [(text, False) for text in texts]
        elif all(map(indentation, filter(None, texts))):  # Not a function that was lifted out of the loop.
            source = textwrap.shorten(facts.text(head), _COMMENT_WIDTH, placeholder=" ...")
            shown.append((f"{' ' * min(map(indentation, texts))}// {source}", True))
    first = next((number for number, (_, is_body) in enumerate(shown) if is_body), 0)
    # Of what comes before the body, only the lines that open a block around it stay.
    opening, depth = [], indentation(shown[first][0])
    for text, _ in reversed(shown[:first]):
        if indentation(text) < depth:
            opening.append(text)
            depth = indentation(text)
    lines = opening[::-1]
    for is_body, run in groupby(shown[first:], lambda each: each[1]):
        texts = [text for text, _ in run]
        if is_body and len(texts) > 4:
            texts[2:-1] = [f"{' ' * indentation(texts[0])}// ... {len(texts) - 3} more statements"]
        lines += texts
    return textwrap.dedent("\n".join(lines)).split("\n")


def _shortened(lines: list[str]) -> str:
    if len(lines) > MAX_LINES + 1:
        # The instruction that matters tends to come last, after the lines that set it up.
        half = MAX_LINES // 2
        lines[half:-half] = [f"// ... {len(lines) - MAX_LINES} more lines: see Show generated code"]
    return "\n".join(lines)
