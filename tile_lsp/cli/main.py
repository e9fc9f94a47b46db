"""Picks the command, and turns every way of failing into an exit status.

Each command is a module with `configure(parser)` and `execute(arguments) -> int`. Only the chosen one is imported.
"""

import argparse
import gc
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

from tile_lsp import __version__
from tile_lsp.cli.terminal import complain
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.outcome import crash_report

COMMANDS = {
    "check": "report mistakes in kernels (the default)",
    "kernels": "list kernels, their arguments and how far each was understood",
    "emit": "print a kernel's CUDA or AscendC",
    "run": "run a kernel on the GPU, or on the interpreter",
    "record": "run your program and write down the arguments that its kernels get",
    "explain": "describe a rule, or list them all",
}

_EPILOG = """\
examples:
  tile-lint                            check every Python file below this folder
  tile-lint kernels/ --fix             check, and apply the safe fixes
  tile-lint kernels attention.py       see which arguments each kernel was checked with
  tile-lint emit gemm.py --arg M=4096  print the CUDA for these arguments
  tile-lint run gemm.py                run it, verify the result and time it

Give a kernel its arguments with a comment above it:  # <typecheck> M=1024, dtype=T.float16
Silence one line with:                                # tile-lint: ignore[rule-name]
Settings live in [tool.tile-lint] of pyproject.toml.

exit status: 0 clean, 1 errors or warnings (or a failed run), 2 a wrong call or our own failure"""


def _parse(words: list[str]) -> tuple[str, argparse.Namespace]:
    if not words or words[0] not in (*COMMANDS, "-h", "--help", "-V", "--version"):
        words = ["check", *words]
    name = words[0]
    if name not in COMMANDS:
        listing = "\n".join(f"  {command:9}{summary}" for command, summary in COMMANDS.items())
        overview = argparse.ArgumentParser(
            "tile-lint",
            usage="tile-lint [COMMAND] [OPTIONS] [PATH ...]",
            description=f"Checks TileLang kernels without running them.\n\ncommands:\n{listing}",
            epilog=_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        overview.add_argument("-V", "--version", action="version", version=f"tile-lint {__version__}")
        overview.parse_args(words[:1])
    command = importlib.import_module(f"tile_lsp.cli.{name}")
    parser = argparse.ArgumentParser(f"tile-lint {name}", description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    # Paths may stand on both sides of an option, except where the rest of the line is a command.
    return command.__name__, (parser.parse_args if name == "record" else parser.parse_intermixed_args)(words[1:])


def main(words: Sequence[str] | None = None) -> int:
    # A run is short and makes few cycles; collecting at the default pace would take a fifth of it.
    gc.set_threshold(200_000, 20, 100)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        module, arguments = _parse(list(sys.argv[1:] if words is None else words))
        status: int = sys.modules[module].execute(arguments)
        sys.stdout.flush()
        return status
    except InputError as error:
        complain(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes once more at exit, and would report the same pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:
        complain(crash_report("tile-lint", traceback.format_exc()))
    finally:
        gc.freeze()  # The collection at exit would take a quarter of a short run.
    return 2
