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
            status = subprocess.run(command, env={**os.environ, "PYTHONPATH": search_path}).returncode
        except OSError as error:
            raise InputError(f"cannot start `{command[0]}`: {error.strerror}") from None
        files: dict[str, Calls] = {}
        for line in dict.fromkeys(log.read_text("utf-8").splitlines()):
            call = json.loads(line)
            if text := ", ".join(
                f"{name}={value}" for name, value in call["arguments"].items() if name not in _RESERVED
            ):
                files.setdefault(os.path.abspath(call["path"]), {}).setdefault(call["function"], []).append(text)
    return Recording(status, files)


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
