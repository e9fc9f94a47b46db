"""Runs the user's program under a recorder, and turns what it saw into `# <typecheck>` comments."""

import ast
import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tile_compiler.options import MAX_SPECIALISATIONS
from tile_compiler.source import split_lines
from tile_lsp.upstream.client import bootstrap
from tile_lsp.workspace.files import InputError

Calls = dict[str, list[str]]
"""By function, each distinct set of arguments as the text of a call."""

_RESERVED = ("kernel", "target")
"""These keys of a comment are not arguments."""


class Recording(NamedTuple):
    status: int
    files: dict[str, Calls]


def record(command: Sequence[str]) -> Recording:
    """Every Python process that the command starts is watched, unless it ignores `PYTHONPATH`."""
    with tempfile.TemporaryDirectory(prefix="tile-lint-") as folder:
        log = Path(folder, "calls.jsonl")
        log.touch()
        hook = f"{bootstrap('recording')}guest.install({str(log)!r}, {folder!r})\n"
        Path(folder, "sitecustomize.py").write_text(hook, "utf-8")
        search_path = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
        try:
            process = subprocess.Popen(command, env={**os.environ, "PYTHONPATH": search_path})
        except OSError as error:
            raise InputError(f"cannot start `{command[0]}`: {error.strerror}") from None
        try:
            status = process.wait()
        except KeyboardInterrupt:  # the program gets it too, and what it has built so far is still worth having
            status = process.wait()
        return Recording(status, _calls_in(log.read_text("utf-8")))


def _calls_in(log: str) -> dict[str, Calls]:
    seen: dict[tuple[str, str], list[dict[str, str]]] = {}
    for call in map(json.loads, dict.fromkeys(log.split("\n")[:-1])):
        if arguments := {name: value for name, value in call["arguments"].items() if name not in _RESERVED}:
            seen.setdefault((os.path.abspath(call["path"]), call["function"]), []).append(arguments)
    files: dict[str, Calls] = {}
    for (path, function), calls in seen.items():
        # A factory's own call is noted again, in full, when the jit function that it returns is called.
        complete = (call for call in calls if not any(call.items() < other.items() for other in calls))
        texts = [", ".join(f"{name}={value}" for name, value in call.items()) for call in complete]
        files.setdefault(path, {})[function] = texts
    return files


def with_comments(text: str, calls: Mapping[str, Sequence[str]]) -> tuple[str, int]:
    """The text with a comment above each function for each new call, and how many calls were one too many."""
    lines, surplus = split_lines(text), 0
    present = [line.strip() for line in lines]
    functions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef) and node.name in calls]
    for function in reversed(functions):
        first = min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)]) - 1
        prefix = f"# <typecheck> kernel={function.name}, "
        new = [comment for call in dict.fromkeys(calls[function.name]) if (comment := prefix + call) not in present]
        room = max(0, MAX_SPECIALISATIONS - sum(line.startswith(prefix) for line in present))
        line_end = lines[first][len(lines[first].rstrip("\r\n")) :] or "\n"
        lines[first:first] = [comment + line_end for comment in new[:room]]
        surplus += len(new[room:])
    return "".join(lines), surplus
