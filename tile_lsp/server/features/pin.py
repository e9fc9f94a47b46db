"""Writes a kernel's current arguments into a `# <typecheck>` comment."""

from lsprotocol import types

from tile_lsp.server.app import Server
from tile_lsp.server.features.commands import Call


async def pin_arguments(ls: Server, call: Call) -> None:
    if call.kernel.pin:
        edit = ls.workspace_edit([call.kernel.pin])
        await ls.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(label="Pin arguments", edit=edit))
