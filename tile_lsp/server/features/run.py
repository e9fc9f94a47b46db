"""Runs a kernel in a child process, with progress and cancel."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tile_lsp.run.client import Runner
from tile_lsp.run.job import Engine, Job
from tile_lsp.run.report import Report
from tile_lsp.server.app import Server
from tile_lsp.server.features.commands import Call
from tile_lsp.workspace.files import InputError

_CANCEL_AGAIN_SECONDS = 0.1


class Runs:
    """One at a time, since two would disturb each other's timings. The child stays warm between them."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._turn = asyncio.Lock()
        self._runner: Runner | None = None
        self._programs: object = None
        server.cleanup.callback(self._close)

    async def run(self, ls: Server, call: Call) -> dict[str, Any]:
        return await self._run(call, ls.settings.engine)

    async def run_with_tilelang(self, ls: Server, call: Call) -> dict[str, Any]:
        return await self._run(call, "tilelang")

    async def emit_with_tilelang(self, call: Call) -> Report:
        """Raises `InputError`."""
        job = self._job(call, "tilelang")
        return await self._perform(call, f"Compiling {job.kernel} with TileLang", lambda runner, _: runner.emit(job))

    async def _run(self, call: Call, engine: Engine) -> dict[str, Any]:
        result: dict[str, Any]
        try:
            job = self._job(call, engine)
            report = await self._perform(call, f"Running {job.kernel}", lambda runner, say: runner.run(job, say))
            result = {"ok": report.ok, "summary": report.summary, "text": report.text(), "rows": report.rows()}
            result |= {"milliseconds": report.time_ms, "report": report.to_json()}
        except InputError as error:
            summary = f"Not run: {error}"
            result = {"ok": False, "summary": summary, "text": summary, "rows": [], "milliseconds": None}
        if not self._server.settings.views:
            self._server.tell(result["text"], error=not result["ok"])
        return {"kernel": call.kernel.label, **result}

    def _job(self, call: Call, engine: Engine) -> Job:
        ls = self._server
        if not ls.settings.trusted:
            raise InputError("nothing runs in a workspace that is not trusted")
        if ls.settings_error:
            raise InputError(ls.settings_error)
        return Job(
            call.revision.document.path,
            kernel=call.kernel.name,
            line=call.kernel.name_span.line,
            target=call.revision.target,
            unsaved=dict(ls.scheduler.texts),
            engine=engine,
            device=ls.settings.device,
        )

    async def _perform(self, call: Call, title: str, work: Callable[[Runner, Callable[[str], None]], Report]) -> Report:
        async with self._turn:
            runner = self._current_runner()
            async with _progress(self._server, call.progress_token, title) as (say, cancelled):
                running = asyncio.get_running_loop().run_in_executor(None, work, runner, say)
                try:
                    await asyncio.wait([running, cancelled], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    # Also when the request itself is cancelled. The first try may come before the child exists.
                    while not running.done():
                        runner.cancel()
                        await asyncio.wait([running], timeout=_CANCEL_AGAIN_SECONDS)
                return running.result()

    def _current_runner(self) -> Runner:
        settings = self._server.settings
        programs = settings.launcher_words(), settings.python or None
        if self._runner is None or programs != self._programs:
            self._close()
            self._runner, self._programs = Runner(*programs), programs
        return self._runner

    def _close(self) -> None:
        if self._runner:
            self._runner.close()


@asynccontextmanager
async def _progress(
    ls: Server, token: types.ProgressToken | None, title: str
) -> AsyncIterator[tuple[Callable[[str], None], asyncio.Future[Any]]]:
    """Gives a function that reports a step from any thread, and a future that is done when the user cancels."""
    loop, bar = asyncio.get_running_loop(), ls.work_done_progress
    if token is None and ls.client_has("window.work_done_progress"):
        with suppress(JsonRpcException):  # A client may refuse the bar. The run goes ahead without.
            await bar.create_async(created := str(uuid.uuid4()))
            token = created
    if token is None:
        yield (lambda _: None), loop.create_future()
        return

    def say(message: str) -> None:
        loop.call_soon_threadsafe(bar.report, token, types.WorkDoneProgressReport(message=message, cancellable=True))

    bar.begin(token, types.WorkDoneProgressBegin(title=title, cancellable=True))
    try:
        yield say, asyncio.wrap_future(bar.tokens[token])
    finally:
        bar.end(token, types.WorkDoneProgressEnd())
