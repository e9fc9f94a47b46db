"""One module per feature, and the table that registers them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lsprotocol import types

from tile_lsp.server.app import Server
from tile_lsp.server.features import (
    code_actions,
    commands,
    completion,
    diagnostics,
    generated,
    hover,
    inlay_hints,
    lenses,
    outline,
    pin,
    run,
    signature_help,
    sync,
    target,
)


def create_server() -> Server:
    server = Server(on_checked=diagnostics.publish)
    runs = run.Runs(server)
    code = generated.GeneratedCode(runs)
    features: list[tuple[str, Callable[..., Any], object]] = [
        (types.INITIALIZE, sync.initialize, None),
        (types.TEXT_DOCUMENT_DID_OPEN, sync.did_open, None),
        (types.TEXT_DOCUMENT_DID_CHANGE, sync.did_change, None),
        (types.TEXT_DOCUMENT_DID_CLOSE, sync.did_close, None),
        (types.TEXT_DOCUMENT_DID_SAVE, sync.disk_changed, None),
        (types.WORKSPACE_DID_CHANGE_WATCHED_FILES, sync.disk_changed, None),
        (types.WORKSPACE_DID_CHANGE_CONFIGURATION, sync.did_change_configuration, None),
        (types.TEXT_DOCUMENT_HOVER, hover.hover, None),
        (types.TEXT_DOCUMENT_INLAY_HINT, inlay_hints.inlay_hints, None),
        (types.TEXT_DOCUMENT_CODE_ACTION, code_actions.code_actions, code_actions.OPTIONS),
        (types.TEXT_DOCUMENT_CODE_LENS, lenses.code_lenses, None),
        (types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, outline.document_symbols, None),
        (types.TEXT_DOCUMENT_COMPLETION, completion.completions, completion.OPTIONS),
        (types.TEXT_DOCUMENT_SIGNATURE_HELP, signature_help.signature_help, signature_help.OPTIONS),
        (generated.GENERATED, code.request, None),
    ]
    for method, handler, options in features:
        server.feature(method, options)(partial(handler, server))
    commands.register(
        server,
        {
            commands.RUN: runs.run,
            commands.RUN_WITH_TILELANG: runs.run_with_tilelang,
            commands.SHOW_GENERATED: code.show,
            commands.PIN_ARGUMENTS: pin.pin_arguments,
            commands.SET_TARGET: target.set_target,
        },
    )
    return server
