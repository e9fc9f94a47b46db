"""Starts the process that runs kernels, here or behind a launcher such as `ssh gpu-box`, and keeps it warm."""

from __future__ import annotations

import base64
import os
import sys
import threading
from collections.abc import Callable, Sequence

from tile_lsp import __version__
from tile_lsp.process import Child, ChildLost, Message
from tile_lsp.run.job import Job
from tile_lsp.run.report import Failure, Report
from tile_lsp.run.shipping import pack_files
from tile_lsp.workspace.files import InputError, replace_atomically

Progress = Callable[[str], None]


def _silent(_: str) -> None:
    pass


class Runner:
    """Runs one job at a time. A wrong call raises `InputError`; anything else that goes wrong is in the report."""

    def __init__(self, launcher: Sequence[str] = (), python: str | None = None) -> None:
        """`python` has the user's TileLang. Behind a launcher it is on the far machine, and has tile-lint too."""
        self._launcher = tuple(launcher)
        self._python = python
        self._child: Child | None = None
        self._busy = threading.Lock()
        self._cancelled = threading.Event()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, job: Job, progress: Progress = _silent) -> Report:
        return self._ask("run", job, progress)

    def emit(self, job: Job, progress: Progress = _silent) -> Report:
        """The code that the user's TileLang makes of the kernel, as `Report.source`."""
        return self._ask("emit", job, progress)

    def cancel(self) -> None:
        """Ends the job in progress, from any thread."""
        self._cancelled.set()
        if self._busy.locked() and (child := self._child):
            child.kill()

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _start(self) -> Child:
        if self._child is None or not self._child.alive:
            self.close()
            python = (self._python or "python3") if self._launcher else sys.executable
            # -P keeps the working folder, which may be anyone's repository, out of the import path.
            self._child = Child([*self._launcher, python, "-P", "-m", "tile_lsp.run.child"])
        return self._child

    def _ask(self, action: str, job: Job, progress: Progress) -> Report:
        job = job._replace(path=os.path.abspath(job.path), inputs=job.inputs and os.path.abspath(job.inputs))
        if job.save and not os.path.isdir(os.path.dirname(os.path.abspath(job.save))):
            raise InputError(f"{job.save}: its folder does not exist")
        with self._busy:
            self._cancelled.clear()
            reply: Message = {"report": Report(job.path).to_json()}
            try:
                child = self._start()
                child.send(self._request(action, job))
                while not self._cancelled.is_set():
                    reply = child.receive(job.timeout if reply.get("timed") else None)
                    if "step" not in reply:
                        return self._finish(job, reply)
                    progress(reply["step"])
                message = ""
            except TimeoutError:
                message = f"{reply['step']} took over {job.timeout:g} s, and was stopped. The kernel may hang; "
                message += "if it is only slow, raise `--timeout` or give smaller sizes with `--arg`."
            except ChildLost as lost:
                message = self._explain(lost, reply.get("step"))
            except KeyboardInterrupt:
                self.close()
                raise
            self.close()
            cancelled = self._cancelled.is_set()
            failure = Failure("cancelled" if cancelled else message)
            return Report.from_json(reply["report"])._replace(failure=failure, cancelled=cancelled)

    def _request(self, action: str, job: Job) -> Message:
        return {
            "action": action,
            "version": __version__,
            "job": {
                **job._asdict(),
                "arguments": dict(job.arguments),
                "unsaved": {} if self._launcher else dict(job.unsaved),
            },
            "python": None if self._launcher else self._python,
            "files": pack_files(job) if self._launcher else None,
        }

    def _explain(self, lost: ChildLost, step: str | None) -> str:
        if step:
            killed = " The system may have run out of memory." if "signal 9" in str(lost) else ""
            return f"{step} was cut short: {lost}{killed}"
        advice = "\nThe far machine needs tile-lint in `python3`, or in the interpreter that `--python` names."
        return f"the run did not start: {lost}{advice if self._launcher else ''}"

    def _finish(self, job: Job, reply: Message) -> Report:
        if "error" in reply:
            raise InputError(reply["error"])
        if not reply["usable"]:
            self.close()
        report = Report.from_json(reply["report"])
        if job.save and reply["archive"]:
            try:
                _save(job.save, base64.b64decode(reply["archive"]))
            except OSError as error:
                raise InputError(f"{job.save}: could not be written: {error.strerror}") from None
            return report._replace(saved=job.save)
        return report


def _save(path: str, data: bytes) -> None:
    if os.path.isfile(path):
        replace_atomically(os.path.realpath(path), data, os.stat(path))
    else:
        with open(path, "wb") as file:
            file.write(data)
