"""The process that runs kernels: `python -m tile_lsp.run.child`. It serves one job after another."""

from __future__ import annotations

import base64
import gc
import os
import tempfile
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from tile_lsp import __version__
from tile_lsp.process import Message, Parent
from tile_lsp.run.gpu import DeviceError, Gpu
from tile_lsp.run.job import Job
from tile_lsp.run.report import Report, RunFailed
from tile_lsp.run.shipping import relocate, unpack_files
from tile_lsp.upstream.client import Upstream
from tile_lsp.workspace.files import InputError


class Server:
    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        self._gpu: Future[Gpu] | None = None
        self._upstreams: dict[bool, Upstream] = {}
        self._python: str | None = None
        self._mirror = ""

    def _open_gpu(self) -> Future[Gpu]:
        """Making a context takes as long as importing the compiler, so they run side by side."""
        self._gpu = self._gpu or ThreadPoolExecutor(1).submit(Gpu)
        return self._gpu

    def gpu(self) -> Gpu:
        return self._open_gpu().result()

    def upstream(self, with_tilelang: bool) -> Upstream:
        if with_tilelang not in self._upstreams or not self._upstreams[with_tilelang].alive:
            setup = "import tilelang" if with_tilelang else ""
            self._upstreams[with_tilelang] = Upstream(self._python, setup=setup, isolate=not with_tilelang)
        return self._upstreams[with_tilelang]

    def _send(self, message: Message) -> None:
        self._parent.send(relocate(message, self._mirror))

    def progress(self, step: str, report: Report, timed: bool = False) -> None:
        self._send({"step": step, "timed": timed, "report": report.to_json()})

    def _work(self, request: Message, cleanup: ExitStack) -> Message:
        job, self._python, self._mirror = Job(**request["job"]), request["python"], ""
        if request["version"] != __version__:
            raise InputError(f"tile-lint is {request['version']} here but {__version__} behind the launcher")
        if request["action"] == "run" and job.device != "cpu":
            self._open_gpu()
        if request["files"] is not None:
            self._mirror = os.path.realpath(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tile-lint-")))
            job = unpack_files(request["files"], self._mirror, job)

        from tile_compiler.findings import Refusal
        from tile_lsp.run.session import Session

        session, usable = Session(job, self, cleanup), True
        try:
            getattr(session, request["action"])()
        except (RunFailed, Refusal, MemoryError) as error:
            session.failed(error)
            usable = not isinstance(error, DeviceError)
        archive = session.archive and base64.b64encode(session.archive).decode()
        return {"report": session.report.to_json(), "archive": archive, "usable": usable}

    def serve(self, request: Message) -> None:
        with ExitStack() as cleanup:
            try:
                self._send(self._work(request, cleanup))
            except InputError as error:
                self._send({"error": str(error)})
            except Exception:
                from tile_lsp.workspace.outcome import crash_report

                self._send({"error": crash_report(request["job"]["path"], traceback.format_exc())})


def main() -> None:
    # Most of a run is imports, which make no garbage.
    gc.set_threshold(200_000, 20, 100)
    parent = Parent()
    server = Server(parent)
    for request in parent:
        server.serve(request)


if __name__ == "__main__":
    main()
