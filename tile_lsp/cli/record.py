"""Runs your program or tests, and writes the arguments that each kernel was built with as `# <typecheck>` comments.

Only files below the current folder are changed, and only by adding comments.
"""

import argparse
import os
import sys
from pathlib import Path

from tile_compiler.options import MAX_SPECIALISATIONS
from tile_compiler.source import split_lines
from tile_lsp.cli.terminal import complain, plural, printable, shown_path
from tile_lsp.upstream.record import Calls, record, with_comments
from tile_lsp.workspace.files import InputError, read, rewrite


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tile-lint record [--dry-run] -- COMMAND [ARGUMENT ...]"
    parser.add_argument("--dry-run", action="store_true", help="show the comments instead of writing them")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: pytest tests/test_attention.py")


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _is_ours(path: str) -> bool:
    """Installed packages are left alone, even in a virtual environment inside the project."""
    real, here = Path(os.path.realpath(path)), os.path.realpath(".")
    return (
        real.is_file()
        and real.is_relative_to(here)
        and not {"site-packages", "dist-packages"} & {*real.relative_to(here).parts}
    )


def _annotate(path: str, calls: Calls, only_show: bool) -> None:
    before = read(path)
    try:
        text, surplus = with_comments(before.text, calls)
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {error.msg}, so the file was left alone") from None
    old = set(split_lines(before.text))
    added = [line for line in split_lines(text) if line not in old]
    if only_show:
        print(*(printable(line.rstrip()) + "\n" for line in added), sep="", end="")
    elif added:
        rewrite(path, before, text)
    limit = f"; {surplus} more left out, as a kernel is checked with {MAX_SPECIALISATIONS} at most" if surplus else ""
    _say(f"{shown_path(path)}: {plural(len(added), 'new comment')}{limit}")


def execute(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        raise InputError("give the command to run, such as `tile-lint record -- python train.py`")
    recording, status = record(command), 0
    if not recording.files:
        _say("The command built no TileLang kernel with arguments.")
    for path, calls in recording.files.items():
        try:
            if _is_ours(path):
                _annotate(path, calls, arguments.dry_run)
            else:
                _say(f"{path}: left alone, as it is not a file of this folder")
        except InputError as error:
            complain(str(error))
            status = 2
    if recording.status:
        complain(f"the command failed with status {recording.status}; what it built until then was recorded")
    return status or int(bool(recording.status))
