"""Checks and previews a file for another target, for as long as it stays open."""

from pygls.exceptions import JsonRpcInvalidParams

from tile_lsp.server.app import Server
from tile_lsp.server.features.commands import Call
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.settings import target_named


async def set_target(ls: Server, call: Call) -> None:
    """No target goes back to what the file and its settings say."""
    try:
        ls.scheduler.refresh(call.revision, target_named(call.place.target).name if call.place.target else None)
    except InputError as error:
        raise JsonRpcInvalidParams(str(error)) from None
