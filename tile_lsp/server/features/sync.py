"""Documents, settings and the start of the session."""

import asyncio
import gc
from typing import Any

from lsprotocol import types

from tile_lsp.server.app import Server
from tile_lsp.server.settings import SECTION
from tile_lsp.workspace.files import InputError

_background: set[asyncio.Task[None]] = set()


def initialize(ls: Server, params: types.InitializeParams) -> None:
    _configure(ls, params.initialization_options)
    _background.add(asyncio.create_task(ls.scheduler.watch_disk()))
    gc.freeze()  # A full collection would otherwise walk all of lsprotocol, in the middle of a keystroke.


def did_change_configuration(ls: Server, params: types.DidChangeConfigurationParams) -> None:
    if isinstance(params.settings, dict):
        _configure(ls, params.settings.get(SECTION))


def _configure(ls: Server, given: Any) -> None:
    try:
        ls.settings = ls.settings.updated(given)
        ls.settings_error = None
    except InputError as error:
        ls.settings_error = str(error)
        ls.tell(f"tile-lint: {error}.", error=True)


def did_open(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    if item.language_id == "python" or item.uri.endswith(".py"):
        ls.scheduler.edit(ls.document(item.uri, item.text, item.version))


def did_change(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    item = params.text_document
    if ls.open_document(item.uri):
        ls.scheduler.edit(ls.document(item.uri, ls.workspace.get_text_document(item.uri).source, item.version))


def did_close(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    if ls.open_document(uri):
        ls.scheduler.drop(uri)
        ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri=uri, diagnostics=[]))


def disk_changed(ls: Server, params: object) -> None:
    ls.scheduler.poll_now()
