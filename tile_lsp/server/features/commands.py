"""What `workspace/executeCommand` runs. Every command takes one object that names a place in a file."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cattrs
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from tile_lsp.run.job import Engine
from tile_lsp.server.answers import KernelSummary, nearest_kernel
from tile_lsp.server.app import Server
from tile_lsp.server.scheduler import Revision

RUN = "tile-lint.run"
RUN_WITH_TILELANG = "tile-lint.runWithTileLang"
SHOW_GENERATED = "tile-lint.showGenerated"
PIN_ARGUMENTS = "tile-lint.pinArguments"
SET_TARGET = "tile-lint.setTarget"

_TITLES = {
    RUN: "Run on device",
    RUN_WITH_TILELANG: "Run with TileLang",
    SHOW_GENERATED: "Show generated code",
    PIN_ARGUMENTS: "Pin arguments",
}


@dataclass
class Place:
    uri: str
    line: int = 0
    """From 0. It names the kernel that holds it, or the nearest."""
    target: str | None = None
    engine: Engine = "tile-lint"


class Call(NamedTuple):
    place: Place
    revision: Revision
    kernel: KernelSummary
    progress_token: types.ProgressToken | None


Handler = Callable[[Server, Call], Awaitable[Any]]


def kernel_commands(ls: Server, uri: str, kernel: KernelSummary) -> list[types.Command]:
    """For the kernel's lenses and code actions."""
    place = {"uri": uri, "line": kernel.name_span.line - 1}
    hidden = [] if ls.settings.trusted else [RUN, RUN_WITH_TILELANG]
    hidden += [] if kernel.pin else [PIN_ARGUMENTS]
    return [
        types.Command(title=title, command=command, arguments=[place])
        for command, title in _TITLES.items()
        if command not in hidden
    ]


async def resolve(ls: Server, given: Any, progress_token: types.ProgressToken | None = None) -> Call | None:
    """None if the file is not open or has no kernel."""
    try:
        place = cattrs.structure(given, Place)
    except (cattrs.BaseValidationError, TypeError):
        raise JsonRpcInvalidParams('The argument must be an object such as {"uri": "...", "line": 0}.') from None
    current = await ls.scheduler.current(place.uri)
    kernel = current and nearest_kernel(current[1].kernels, place.line + 1)
    return Call(place, current[0], kernel, progress_token) if current and kernel else None


def register(server: Server, handlers: Mapping[str, Handler]) -> None:
    """Replaces pygls's dispatcher, which lets a cancelled command run on and drops the client's progress token."""

    async def execute(params: types.ExecuteCommandParams) -> Any:
        if params.command not in handlers:
            raise JsonRpcInvalidParams(f"There is no command {params.command!r}.")
        call = await resolve(server, next(iter(params.arguments or ()), None), params.work_done_token)
        if call is None:
            raise JsonRpcInvalidParams("That file is not open, or has no TileLang kernel.")
        return await handlers[params.command](server, call)

    server.protocol.fm.commands.update(handlers)
    server.protocol.fm.add_builtin_feature(types.WORKSPACE_EXECUTE_COMMAND, execute)
