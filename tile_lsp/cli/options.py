"""Options that several commands share."""

import argparse
import os

from tile_compiler.targets import TARGETS
from tile_lsp.workspace.analysis import Request
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.settings import target_named


def add_kernel_options(parser: argparse.ArgumentParser, formats: tuple[str, ...]) -> None:
    """The first of `formats` is the default."""
    parser.add_argument("--kernel", metavar="NAME", help="only this kernel: the outermost function, the one you call")
    parser.add_argument(
        "--arg",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="a factory argument or size, as a Python expression, such as M=4096 or dtype=T.float16; repeatable",
    )
    parser.add_argument("--target", help=f"one of {', '.join(TARGETS)}")
    parser.add_argument("--output-format", choices=formats, default=formats[0], help="default: %(default)s")


def request_from(arguments: argparse.Namespace) -> Request:
    values = {}
    for pair in arguments.arg:
        name, _, value = map(str.strip, pair.partition("="))
        if not name.isidentifier() or not value:
            raise InputError(f"`--arg {pair}` should read NAME=VALUE, such as `--arg M=4096`")
        values[name] = value
    return Request(arguments.kernel, values, target_named(arguments.target) if arguments.target else None)


def no_kernel_named(name: str) -> InputError:
    advice = "A kernel goes by its outermost function, the one you call; `tile-lint kernels` lists them."
    return InputError(f"no kernel named `{name}` was found. {advice}")


def existing(paths: list[str]) -> list[str]:
    """The paths of the command line, or this folder. A misspelt command ends up here too."""
    for path in paths:
        if not os.path.lexists(path):
            hint = " `tile-lint --help` lists the commands." if path.isalpha() else ""
            raise InputError(f"{path}: no such file or folder.{hint}")
    return paths or ["."]
