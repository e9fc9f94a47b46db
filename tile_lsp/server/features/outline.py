"""Kernels in the outline, each with its buffers."""

from lsprotocol import types

from tile_lsp.server.answers import KernelSummary, Symbol
from tile_lsp.server.app import Server


async def document_symbols(
    ls: Server, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol] | list[types.SymbolInformation]:
    answer = await ls.scheduler.ask(params.text_document.uri, "outline", list[tuple[KernelSummary, list[Symbol]]])
    if not answer:
        return []
    document, kernels = answer
    if not ls.client_has("text_document.document_symbol.hierarchical_document_symbol_support"):
        return [
            types.SymbolInformation(
                name=kernel.label,
                kind=types.SymbolKind.Function,
                location=types.Location(uri=document.uri, range=document.range(kernel.span)),
            )
            for kernel, _ in kernels
        ]

    def child(buffer: Symbol) -> types.DocumentSymbol:
        where = document.range(buffer.span)
        return types.DocumentSymbol(
            name=buffer.name, detail=buffer.detail, kind=types.SymbolKind.Array, range=where, selection_range=where
        )

    return [
        types.DocumentSymbol(
            name=kernel.label,
            detail=f"kernel for {kernel.target}",
            kind=types.SymbolKind.Function,
            range=document.range(kernel.span),
            selection_range=document.range(kernel.name_span),
            children=list(map(child, buffers)),
        )
        for kernel, buffers in kernels
    ]
