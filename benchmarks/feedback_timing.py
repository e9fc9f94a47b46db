"""How the feedback benchmarks time the server and the command line, and state a result."""

import compileall
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tile_compiler
import tile_lsp
from benchmarks.feedback_kernels import Subject
from benchmarks.lsp_client import Client

EDITS = 5
PAUSE_SECONDS = 0.17
"""Between edits, as in typing."""


class Result(NamedTuple):
    name: str
    ratio: float
    ours: float
    against: float
    least: float = 0
    most: float = math.inf
    unit: str = "ms"
    """With `ms`, the two figures are in seconds."""

    @property
    def met(self) -> bool:
        return self.least <= self.ratio <= self.most

    def __str__(self) -> str:
        scale = 1000 if self.unit == "ms" else 1
        figures = " | ".join(f"{figure * scale:,.0f} {self.unit}" for figure in (self.ours, self.against))
        target = f"at least {self.least:g}x" if self.least else f"at most {self.most:g}x"
        return f"| {self.name} | {figures} | {self.ratio:.1f}x | {target}{'' if self.met else ' (missed)'} |"


def compile_bytecode() -> None:
    """As `pip install` does, and an editable install does not."""
    for package in (tile_compiler, tile_lsp):
        compileall.compile_dir(package.__path__[0], quiet=1)


def _cpu_seconds(client: Client) -> float:
    threads = (thread for pid in client.family() for thread in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def edit_seconds(client: Client, subject: Subject, cpu: bool) -> float:
    """The median time from an edit to both its diagnostics and a hover with the new code, as the client sees it."""
    uri = client.open(subject.path, subject.text)
    client.diagnostics(uri)
    clock, times = partial(_cpu_seconds, client) if cpu else time.perf_counter, []
    # The first edit is not counted: it may load a part of the back end.
    for edited in [subject.edited(number) for number in range(1, EDITS + 2)]:
        start = clock()
        client.edit(uri, edited.text)
        client.diagnostics(uri)
        hover = client.hover(uri, edited.line, edited.column)
        times.append(clock() - start)
        assert edited.name in hover and "No preview" not in hover, f"{subject.name}: {hover}"
        time.sleep(PAUSE_SECONDS)
    client.close(uri)
    client.received.clear()
    return statistics.median(times[1:])


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Of the largest process."""


def usage_of(*words: object, environment: Mapping[str, str] | None = None) -> Usage:
    """Of `tile-lint check`, from starting the process to its end."""
    command = [sys.executable, "-P", "-m", "tile_lsp.cli", "check", *map(str, words)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, **(environment or {})})
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1), command
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)


def cold_seconds(path: Path, cpu: bool) -> float:
    run = usage_of("--no-cache", path)
    return run.cpu_seconds if cpu else run.seconds
