"""Concrete shapes, bytes and sizes beside the code that computes them."""

from lsprotocol import types

from tile_lsp.server.answers import Hint
from tile_lsp.server.app import Server


async def inlay_hints(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    lines = params.range.start.line + 1, params.range.end.line + 1
    answer = await ls.scheduler.ask(params.text_document.uri, "inlay_hints", list[Hint], *lines)
    if not answer:
        return []
    document, hints = answer
    return [
        types.InlayHint(position=document.position(after.end_line, after.end_column), label=label, padding_left=True)
        for after, label in hints
    ]
