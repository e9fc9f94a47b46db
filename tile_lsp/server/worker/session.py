"""The analyses of the open files, each kept until something that it read changes."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from tile_compiler.driver import FileReport
from tile_compiler.findings import Finding
from tile_compiler.targets import TARGETS
from tile_lsp.server.worker.analysed import AnalysedFile
from tile_lsp.workspace.analysis import Request, Workspace
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.modules import ancestors, text_at

Stamp = tuple[int, int, int, int] | None


def _stamp(path: str) -> Stamp:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return None


class Session:
    def __init__(self, checkpoint: Callable[[], None]) -> None:
        self.workspace = Workspace(checkpoint)
        self.files: dict[str, AnalysedFile | InputError] = {}
        self._settings_files: dict[str, Stamp] = {}
        self._first_suffices: set[str] = set()
        """Files with several specialisations, where the first one gave all the errors and warnings last time."""
        self._unreported: set[str] = set()
        """Files whose last published check a change on disk has overtaken."""

    def update(self, texts: Mapping[str, str | None]) -> None:
        """Takes the editor's changed texts; None closes a file."""
        for path, text in texts.items():
            if text is None:
                self.workspace.unsaved.pop(path, None)
                self._first_suffices.discard(path)
                self._unreported.discard(path)
            else:
                self.workspace.unsaved[path] = text
            self.files.pop(path, None)
            for file in self.analysed():
                if file.analysis.dependencies.get(path, text) != text:
                    del self.files[file.path]

    def analysed(self) -> list[AnalysedFile]:
        return [file for file in self.files.values() if isinstance(file, AnalysedFile)]

    def check(self, path: str, target: str | None, complete: bool) -> AnalysedFile | InputError:
        """Unless `complete`, it may leave all but each kernel's first specialisation for later."""
        self._look_at_settings()
        request = Request(hints=True, target=TARGETS[target] if target else None)
        complete = complete or path not in self._first_suffices
        if not complete:
            request = request._replace(specialisations=1, autotune_configs=0)
        # Stamped before they are read, so that no change can slip between the two.
        self._watch_settings(os.path.join(folder, "pyproject.toml") for folder in ancestors(os.path.dirname(path)))
        try:
            analysis = self.workspace.analyse(path, request)
        except InputError as error:
            self.files[path] = error.with_traceback(None)
        else:
            self._watch_settings(analysis.settings.files)
            self.files[path] = AnalysedFile(analysis, request, complete)
            if complete:
                self._first_suffices.discard(path)
                # A suppression may be needed by a later specialisation alone.
                if "tile-lint:" not in analysis.text and _first_suffices(analysis.report):
                    self._first_suffices.add(path)
        return self.files[path]

    def reported(self, path: str) -> None:
        self._unreported.discard(path)

    def file(self, path: str, target: str | None) -> AnalysedFile | None:
        """The last check's result, or a new one if this worker has replaced the one that made it."""
        if path not in self.files:
            self._unreported.add(path)
        file = self.files.get(path) or self.check(path, target, complete=False)
        return file if isinstance(file, AnalysedFile) else None

    def outdated(self, paths: Iterable[str]) -> list[str]:
        self._look_at_settings()
        for file in self.analysed():
            if any(self._changed(file, path) for path in file.analysis.dependencies):
                del self.files[file.path]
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


def _first_suffices(report: FileReport) -> bool:
    def serious(findings: Iterable[Finding]) -> set[object]:
        return {(found.span, found.rule) for found in findings if found.severity != "hint"}

    several = [kernel.compilations for kernel in report.kernels if len(kernel.compilations) > 1]
    reported = serious(report.findings)
    return bool(several) and all(
        serious(found for each in compilations for found in each.findings) & reported
        == serious(compilations[0].findings)
        for compilations in several
    )
