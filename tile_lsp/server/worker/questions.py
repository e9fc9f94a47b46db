"""What the server can ask, by name. Arguments and answers are JSON."""

from collections.abc import Callable

from tile_compiler.lowering import lower
from tile_lsp.server.answers import nearest_kernel
from tile_lsp.server.worker.analysed import AnalysedFile
from tile_lsp.server.worker.hover import hover
from tile_lsp.server.worker.inlay_hints import inlay_hints
from tile_lsp.server.worker.listing import listing
from tile_lsp.server.worker.outline import outline
from tile_lsp.server.worker.session import Session
from tile_lsp.workspace.outcome import fix_all

Question = Callable[..., object]


def _lower(file: AnalysedFile, line: int) -> str | None:
    """Lowers the kernel under edit ahead of the next hover. Gives the traceback if we crash on it."""
    kernel = nearest_kernel(file.kernels, line)
    return lower(kernel.previewed).crash if kernel and not kernel.previewed.crash else None


def _fixed_text(session: Session, path: str, target: str | None) -> str | None:
    """From a complete check, so that saving fixes what `tile-lint check --fix` would."""
    file = session.complete_file(path, target)
    return fix_all(session.workspace, file.request, file.analysis, unsafe=False)[0].text if file else None


def _about_lines(answer: Callable[..., object]) -> Question:
    """For a question whose arguments are a line, a first and a last line, or none for the whole file."""

    def question(session: Session, path: str, target: str | None, *lines: int) -> object:
        file = session.file(path, target, *lines[:1], *lines[-1:])
        return answer(file, *lines) if file else None

    return question


QUESTIONS: dict[str, Question] = {
    "check": Session.check,
    "outdated": Session.outdated,
    "fixed_text": _fixed_text,
    "hover": hover,
    "lower": _about_lines(_lower),
    "inlay_hints": _about_lines(inlay_hints),
    "listing": _about_lines(listing),
    "outline": _about_lines(outline),
}
