"""The analyses of the open files, each kept until something that it read changes."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from tile_compiler.driver import Memory
from tile_compiler.limits import MAX_FILE_BYTES
from tile_compiler.source import Span
from tile_compiler.targets import TARGETS
from tile_lsp.server.answers import Checked
from tile_lsp.server.worker.analysed import AnalysedFile
from tile_lsp.server.worker.carrying import Snapshot, carry_over, edit_within_kernel
from tile_lsp.server.worker.summary import summarise, unusable
from tile_lsp.workspace.analysis import Request, Workspace
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.modules import ancestors, text_at

Stamp = tuple[int, int, int, int] | None


def _stamp(path: str) -> Stamp:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return None


class _History:
    """What the earlier checks of an open file leave to the next."""

    def __init__(self) -> None:
        self.memories: dict[bool, Memory] = {False: {}, True: {}}
        """For quick passes and for complete checks."""
        self.last: Snapshot | None = None
        """The last check, unless something other than the file's own text has changed since."""
        self.late: set[str] = set()
        """Rules whose errors or warnings here take a complete check. A quick pass would make them blink."""


class Session:
    def __init__(self, checkpoint: Callable[[], None]) -> None:
        self.workspace = Workspace(checkpoint)
        self.files: dict[str, AnalysedFile | InputError] = {}
        self._histories: dict[str, _History] = defaultdict(_History)
        self._settings_files: dict[str, Stamp] = {}
        self._unreported: set[str] = set()
        """Files whose last published check a change on disk has overtaken."""

    def update(self, texts: Mapping[str, str | None]) -> None:
        """Takes the editor's changed texts; None closes a file."""
        for path, text in texts.items():
            if text is None:
                self.workspace.unsaved.pop(path, None)
                self._histories.pop(path, None)
                self._unreported.discard(path)
            else:
                self.workspace.unsaved[path] = text
            self.files.pop(path, None)
            for other, history in self._histories.items():
                if other != path and history.last and path in history.last.checked.dependencies:
                    history.last = None
            for file in self.analysed():
                if file.analysis.dependencies.get(path, text) != text:
                    del self.files[file.path]

    def analysed(self) -> list[AnalysedFile]:
        return [file for file in self.files.values() if isinstance(file, AnalysedFile)]

    def check(self, path: str, target: str | None, complete: bool) -> Checked:
        """Unless `complete`, it may make a quick pass: the first specialisation, of the edited kernel if it can."""
        self._look_at_settings()
        history, text = self._histories[path], self.workspace.unsaved.get(path, "")
        last = history.last if history.last and history.last.target == target else None
        complete = complete or bool(history.late)
        checked = None
        if last and not complete and (edit := edit_within_kernel(last, text)):
            checked = carry_over(last.checked, edit, self._check(path, target, complete, edit.function))
        checked = checked or self._check(path, target, complete, None)
        if complete:
            compared = last and last.text == text and not last.checked.complete
            late = _serious(checked) - _serious(last.checked) if last and compared else set()
            history.late = {code for code, span in _serious(checked) if code in history.late or (code, span) in late}
        history.last = Snapshot(text, target, checked)
        self._unreported.discard(path)
        return checked

    def file(self, path: str, target: str | None, first: int = 1, last: int = MAX_FILE_BYTES) -> AnalysedFile | None:
        """An analysis that can answer for these lines. A worker that has replaced another has to make it anew."""
        if path not in self.files:
            self._unreported.add(path)
            self._look_at_settings()
        file = self.files.get(path)
        if file is None or (isinstance(file, AnalysedFile) and not file.holds(first, last)):
            file = self._analyse(path, target, False, None)
        return file if isinstance(file, AnalysedFile) else None

    def complete_file(self, path: str, target: str | None) -> AnalysedFile | None:
        file = self._analyse(path, target, True, None)
        return file if isinstance(file, AnalysedFile) else None

    def _check(self, path: str, target: str | None, complete: bool, function: str | None) -> Checked:
        file = self._analyse(path, target, complete, function)
        return summarise(file, complete) if isinstance(file, AnalysedFile) else unusable(path, str(file))

    def _analyse(
        self, path: str, target: str | None, complete: bool, function: str | None
    ) -> AnalysedFile | InputError:
        request = Request(function, hints=True, target=TARGETS[target] if target else None)
        if not complete:
            # A suppression may be needed by a later specialisation alone.
            request = request._replace(specialisations=1, autotune_configs=0, ignore=("unused-ignore",))
        # Stamped before they are read, so that no change can slip between the two.
        self._watch_settings(os.path.join(folder, "pyproject.toml") for folder in ancestors(os.path.dirname(path)))
        try:
            analysis = self.workspace.analyse(path, request, memory=self._histories[path].memories[complete])
        except InputError as error:
            self.files[path] = error.with_traceback(None)
        else:
            self._watch_settings(analysis.settings.files)
            self.files[path] = AnalysedFile(analysis, request)
        return self.files[path]

    def outdated(self, paths: Iterable[str]) -> list[str]:
        self._look_at_settings()
        for file in self.analysed():
            if any(self._changed(file, path) for path in file.analysis.dependencies):
                del self.files[file.path]
                self._histories[file.path].last = None
        return [path for path in paths if path not in self.files or path in self._unreported]

    def _changed(self, file: AnalysedFile, path: str) -> bool:
        if path in self.workspace.unsaved:
            return False
        stamp = _stamp(path)
        if path in file.stamps and file.stamps[path] == stamp:
            return False
        file.stamps[path] = stamp
        return text_at(path) != file.analysis.dependencies[path]

    def _watch_settings(self, paths: Iterable[str]) -> None:
        self._settings_files |= {path: _stamp(path) for path in paths if path not in self._settings_files}

    def _look_at_settings(self) -> None:
        if any(_stamp(path) != stamp for path, stamp in self._settings_files.items()):
            self._settings_files.clear()
            self.workspace.forget_settings()
            self.files.clear()
            self._histories.clear()


def _serious(checked: Checked) -> set[tuple[str, Span]]:
    return {(problem.code, problem.span) for problem in checked.problems if problem.severity != "hint"}
