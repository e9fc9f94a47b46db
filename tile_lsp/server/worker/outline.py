"""Each kernel with the buffers that it declares."""

from tile_lsp.server.answers import KernelSummary, Symbol
from tile_lsp.server.worker.analysed import AnalysedFile, PlacedKernel, covers
from tile_lsp.server.worker.describe import declared_buffers, shape_and_size
from tile_lsp.server.worker.summary import summary_of


def outline(file: AnalysedFile) -> list[tuple[KernelSummary, list[Symbol]]]:
    return [(summary_of(file, kernel), _buffers(kernel)) for kernel in file.kernels]


def _buffers(kernel: PlacedKernel) -> list[Symbol]:
    facts = kernel.previewed.facts
    symbols = {
        (buffer.name, span): Symbol(buffer.name, f"{buffer.scope.value} {shape_and_size(buffer)}", span)
        for buffer in (declared_buffers(facts.kernel) if facts else ())
        if buffer.name and covers(kernel.span, (span := buffer.origin.span).path, span.line)
    }
    return list(symbols.values())
