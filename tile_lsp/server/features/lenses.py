"""The commands above each kernel."""

from lsprotocol import types

from tile_lsp.server.app import Server
from tile_lsp.server.features.commands import kernel_commands


async def code_lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    uri = params.text_document.uri
    current = await ls.scheduler.current(uri)
    lenses = []
    for kernel in current[1].kernels if current else ():
        start = types.Position(line=kernel.span.line - 1, character=kernel.span.column - 1)
        where = types.Range(start=start, end=start)
        lenses += [types.CodeLens(range=where, command=command) for command in kernel_commands(ls, uri, kernel)]
    return lenses
