"""A kernel's whole generated code: a request for the extension's side pane, and a command for other editors."""

from typing import Any

from lsprotocol import types

from tile_compiler.source import split_lines
from tile_lsp.server.answers import OUR_BUG, Listing
from tile_lsp.server.app import Server
from tile_lsp.server.features.commands import Call, resolve
from tile_lsp.server.features.run import Runs
from tile_lsp.workspace.files import InputError

GENERATED = "tile-lint/generated"


class GeneratedCode:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def request(self, ls: Server, params: Any) -> dict[str, Any] | None:
        call = await resolve(ls, params._asdict())
        return await self._answer(ls, call) if call else None

    async def show(self, ls: Server, call: Call) -> dict[str, Any]:
        answer = await self._answer(ls, call)
        if answer["problem"]:
            ls.tell(answer["problem"], error=True)
        elif ls.client_has("window.show_document.support"):
            suffix = "cu" if answer["language"] == "cuda-cpp" else "cpp"
            uri = ls.scratch_file(f"{call.kernel.label}.{suffix}", "".join(f"{line}\n" for line in answer["lines"]))
            ls.window_show_document(types.ShowDocumentParams(uri=uri, take_focus=True))
        return answer

    async def _answer(self, ls: Server, call: Call) -> dict[str, Any]:
        if call.place.engine == "tilelang":
            listing = await self._from_tilelang(call)
        else:
            failed = Listing(problem=f"No code. {OUR_BUG}")
            answer = await ls.scheduler.ask(call.place.uri, "listing", Listing, call.place.line + 1, if_failed=failed)
            listing = answer[1] if answer else Listing(problem="This file has no kernel.")
        sources = [[line - 1 for line in lines] for lines in listing.sources]
        return {"kernel": call.kernel.label, "target": call.kernel.target, **listing._asdict(), "sources": sources}

    async def _from_tilelang(self, call: Call) -> Listing:
        try:
            report = await self._runs.emit_with_tilelang(call)
        except InputError as error:
            return Listing(problem=f"No code: {error}")
        if not report.source:
            return Listing(problem=report.summary)
        lines = tuple(line.rstrip("\r\n") for line in split_lines(report.source))
        return Listing("cuda-cpp" if call.kernel.target.startswith("sm_") else "cpp", lines)
