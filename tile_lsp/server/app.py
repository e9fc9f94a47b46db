"""The state that the features share."""

import os
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol
from pygls.uris import to_fs_path

from tile_compiler.findings import Edit
from tile_lsp import __version__
from tile_lsp.server.answers import Checked
from tile_lsp.server.documents import Document
from tile_lsp.server.scheduler import Revision, Scheduler
from tile_lsp.server.settings import EditorSettings
from tile_lsp.workspace.modules import text_at


class _Protocol(LanguageServerProtocol):
    def _check_handler_result(self, future: Future[Any]) -> None:
        """pygls 3.0 keeps the future of every notification, which would be a leak per key."""
        super()._check_handler_result(future)
        for key in [key for key, kept in self._request_futures.items() if kept is future]:
            del self._request_futures[key]


class Server(LanguageServer):
    def __init__(self, on_checked: Callable[["Server", Revision, Checked], None]) -> None:
        # Incremental sync in pygls puts edits on the wrong line after a form feed or U+2028.
        super().__init__("tile-lint", __version__, types.TextDocumentSyncKind.Full, protocol_cls=_Protocol)
        self.settings = EditorSettings()
        self.settings_error: str | None = None
        """Why the last settings were refused. Nothing runs until they are corrected."""
        self.scheduler = Scheduler(self)
        self.cleanup = ExitStack()
        self.cleanup.callback(self.scheduler.close)
        self._on_checked = on_checked

    def close(self) -> None:
        self.cleanup.close()

    def checked(self, revision: Revision, checked: Checked) -> None:
        self._on_checked(self, revision, checked)

    def log_failure(self, trace: str) -> None:
        self.window_log_message(types.LogMessageParams(type=types.MessageType.Error, message=trace))

    def tell(self, message: str, *, error: bool = False) -> None:
        kind = types.MessageType.Error if error else types.MessageType.Info
        self.window_show_message(types.ShowMessageParams(type=kind, message=message))

    def client_has(self, capability: str) -> Any:
        """By its dotted path in lsprotocol's spelling, such as `window.work_done_progress`."""
        held: Any = self.client_capabilities
        for name in capability.split("."):
            held = getattr(held, name, None)
        return held

    @cached_property
    def _scratch(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tile-lsp-")))

    def scratch_file(self, name: str, text: str, *, constant: bool = False) -> str:
        """The URI of a file that lasts as long as the server, for the client to open."""
        path = self._scratch / quote(name, safe="")
        if not (constant and path.exists()):
            self._scratch.mkdir(mode=0o700, exist_ok=True)  # Some systems sweep old temporary files.
            path.write_text(text, encoding="utf-8", errors="replace")
        return path.as_uri()

    def document(self, uri: str, text: str, version: int | None) -> Document:
        # A buffer that was never saved is analysed as if it were alone in a folder.
        path = to_fs_path(uri) or self._scratch / f"{quote(uri, safe='')[-100:]}.py"
        return Document(uri, os.path.abspath(path), text, version, self.workspace.position_codec)

    def open_document(self, uri: str) -> Document | None:
        revision = self.scheduler.revisions.get(uri)
        return revision.document if revision else None

    def document_at(self, path: str) -> Document:
        """The editor's text if the file is open, else the disk's."""
        documents = (revision.document for revision in self.scheduler.revisions.values())
        found = next((document for document in documents if document.path == path), None)
        return found or self.document(Path(path).as_uri(), text_at(path) or "", None)

    def workspace_edit(self, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        """Carries the documents' versions where it can, so that the client refuses it after another edit."""
        by_path: dict[str, list[Edit]] = {}
        for edit in edits:
            by_path.setdefault(edit.span.path, []).append(edit)
        changes = [(self.document_at(path), own) for path, own in by_path.items()]
        if not self.client_has("workspace.workspace_edit.document_changes"):
            return types.WorkspaceEdit(changes={doc.uri: list(map(doc.text_edit, own)) for doc, own in changes})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(
                    text_document=types.OptionalVersionedTextDocumentIdentifier(uri=doc.uri, version=doc.version),
                    edits=list(map(doc.text_edit, own)),
                )
                for doc, own in changes
            ]
        )
