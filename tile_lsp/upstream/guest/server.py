"""Answers requests one by one. TileLang is imported once, and each request can have a fork of its own."""

from __future__ import annotations

import importlib
import json
import os
import re
import signal
import sys
import tempfile
import traceback
from typing import IO, Any

from tile_lsp.process import Message, Parent, describe_exit
from tile_lsp.upstream.guest.loading import forget_modules

_ACTIONS = {
    "lower_kernel": "building",
    "lower_file": "building",
    "prepare_kernel": "running",
    "run_kernel": "running",
    "call_reference": "reference",
}
_LOG_LIMIT = 20_000


def _line_named(text: str, path: str) -> int | None:
    named = re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?::|\", line )(\d+)", text)
    return int(named[1]) if named else None


def _failure(error: BaseException, path: str) -> Message:
    frames = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    line = error.lineno if isinstance(error, SyntaxError) and error.filename == path else None
    line = line or _line_named(str(error), path) or (frames[-1] if frames else None)
    return {"status": "error", "message": f"{type(error).__name__}: {error}".strip(), "line": line}


def _attempt(request: Message) -> Message:
    try:
        module = importlib.import_module(f"tile_lsp.upstream.guest.{_ACTIONS[request['action']]}")
        answer: Message = getattr(module, request["action"])(request)
    except (Exception, SystemExit) as error:
        return _failure(error, request["path"])
    return {"status": "silent", **answer}


def _attempt_logged(request: Message, log: IO[Any]) -> Message:
    os.dup2(log.fileno(), 1)
    os.dup2(log.fileno(), 2)
    answer = _attempt(request)
    sys.stdout.flush()
    sys.stderr.flush()
    return answer


def _attempt_here(request: Message, log: IO[Any]) -> Message:
    """A CUDA context does not survive a fork. Instead the user's modules are forgotten, since they may be edited."""
    modules, search_path, streams = set(sys.modules), list(sys.path), os.dup(2)
    try:
        return _attempt_logged(request, log)
    finally:
        os.dup2(streams, 2)
        os.close(streams)
        sys.path[:] = search_path
        forget_modules(sys.modules.keys() - modules)


def _attempt_in_fork(request: Message, log: IO[Any]) -> Message:
    with tempfile.TemporaryFile("w+") as reply:
        pid = os.fork()
        if not pid:
            try:
                signal.alarm(request["timeout"])
                json.dump(_attempt_logged(request, log), reply)
                reply.flush()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        reply.seek(0)
        if text := reply.read():
            return dict(json.loads(text))
    if status == -signal.SIGALRM:
        return {"status": "error", "message": "it took too long, and was stopped; the kernel may hang"}
    return {"status": "error", "message": f"the process ended with {describe_exit(status)}"}


def _answer(request: Message, isolate: bool) -> Message:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        answer = _attempt_in_fork(request, log) if isolate else _attempt_here(request, log)
        log.seek(0)
        answer["log"] = log.read(_LOG_LIMIT)
    if answer["status"] == "silent" and (warning := re.search(r"warning.*", answer["log"], re.I | re.S)):
        answer.update(status="warning", message=warning[0].strip(), line=_line_named(warning[0], request["path"]))
    return answer


def main() -> None:
    parent = Parent()
    sys.dont_write_bytecode = True
    options = parent.receive()
    try:
        exec(options["setup"], {})
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    for request in parent:
        parent.send(_answer(request, options["isolate"] and hasattr(os, "fork")))
