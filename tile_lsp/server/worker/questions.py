"""What the server can ask, by name. Arguments and answers are JSON."""

from collections.abc import Callable
from typing import Any

from tile_compiler.lowering import lower
from tile_lsp.server.answers import Checked, nearest_kernel
from tile_lsp.server.worker.analysed import AnalysedFile
from tile_lsp.server.worker.hover import hover
from tile_lsp.server.worker.inlay_hints import inlay_hints
from tile_lsp.server.worker.listing import listing
from tile_lsp.server.worker.outline import outline
from tile_lsp.server.worker.session import Session
from tile_lsp.server.worker.summary import summarise, unusable
from tile_lsp.workspace.outcome import fix_all

Question = Callable[..., object]


def _check(session: Session, path: str, target: str | None, complete: bool) -> Checked:
    file = session.check(path, target, complete)
    session.reported(path)
    return summarise(file) if isinstance(file, AnalysedFile) else unusable(path, str(file))


def _lower(file: AnalysedFile, line: int) -> str | None:
    """Lowers the kernel under edit ahead of the next hover. Gives the traceback if we crash on it."""
    kernel = nearest_kernel(file.kernels, line)
    return lower(kernel.previewed).crash if kernel and not kernel.previewed.crash else None


def _fixed_text(session: Session, path: str, target: str | None) -> str | None:
    file = session.file(path, target)
    return fix_all(session.workspace, file.request, file.analysis, unsafe=False)[0].text if file else None


def _about_file(answer: Callable[..., object]) -> Question:
    def question(session: Session, path: str, target: str | None, *arguments: Any) -> object:
        file = session.file(path, target)
        return answer(file, *arguments) if file else None

    return question


QUESTIONS: dict[str, Question] = {
    "check": _check,
    "outdated": Session.outdated,
    "fixed_text": _fixed_text,
    "hover": hover,
    "lower": _about_file(_lower),
    "inlay_hints": _about_file(inlay_hints),
    "listing": _about_file(listing),
    "outline": _about_file(outline),
}
