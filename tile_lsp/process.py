"""A child process that exchanges JSON lines with us, and that can be ended along with all it started."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any

Message = dict[str, Any]

# A launcher or a login script may write to the same stream, so our lines are marked.
_MARK = b"\x1etile-lint "
_LOG_TAIL = 4000


class ChildLost(Exception):
    """The child could not start, or ended without answering."""


def _encode(message: Message) -> bytes:
    return _MARK + json.dumps(message).encode() + b"\n"


def _decode(line: bytes) -> Message | None:
    _, marked, body = line.partition(_MARK)
    return json.loads(body) if marked and body.endswith(b"\n") else None


def describe_exit(status: int) -> str:
    return f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"


class Child:
    def __init__(self, command: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, start_new_session=True
            )
        except OSError as error:
            self._log.close()
            raise ChildLost(f"cannot start `{command[0]}`: {error.strerror}") from None
        self._command = command
        self._inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if (message := _decode(line)) is not None:
                    self._inbox.put(message)
        self._inbox.put(None)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Message) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # `receive` says why the child is gone
            self._process.stdin.write(_encode(message))
            self._process.stdin.flush()

    def receive(self, timeout: float | None = None) -> Message:
        """Raises `TimeoutError` or `ChildLost`."""
        try:
            message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None
        if message is None:
            status = describe_exit(self._process.wait())
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
            said = self._log.read().decode(errors="replace").strip()
            raise ChildLost(f"`{self._command[0]}` ended with {status}" + (f":\n{said}" if said else ""))
        return message

    def kill(self) -> None:
        """Safe from any thread. Behind a launcher, the far process ends when it sees its input close."""
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._log.close()
        threading.Thread(target=self._process.wait, daemon=True).start()  # releasing a GPU takes a while


class Parent:
    """The child's end. It takes over standard input and output, so that the user's code cannot disturb them."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb", buffering=1 << 16)
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._input:
            if (message := _decode(line)) is not None:
                self._inbox.put(message)
        # Nobody is waiting any more, and the main thread may be stuck in a kernel.
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    def send(self, message: Message) -> None:
        self._output.write(_encode(message))
        self._output.flush()

    def receive(self) -> Message:
        return self._inbox.get()

    @property
    def has_mail(self) -> bool:
        return not self._inbox.empty()

    def __iter__(self) -> Iterator[Message]:
        while True:
            yield self.receive()
