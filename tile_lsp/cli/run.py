"""Runs a file's kernels on the GPU, checks each result against the interpreter, and times it.

Without a GPU, the interpreter runs them. `--engine tilelang` and `--reference` execute your Python; nothing else does.
"""

import argparse
import json
import shlex
import sys
from typing import get_args

from tile_lsp.cli.options import add_kernel_options, request_from
from tile_lsp.cli.terminal import printable
from tile_lsp.run.client import Runner
from tile_lsp.run.job import DEFAULT_TIMEOUT, DeviceChoice, Engine, Job
from tile_lsp.run.report import Report
from tile_lsp.workspace.files import InputError


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=get_args(Engine),
        default="tile-lint",
        help="whose compiler makes the code; tilelang executes the file's Python (default: %(default)s)",
    )
    parser.add_argument("--python", metavar="PATH", help="the interpreter that has your TileLang (default: this one)")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_kernel_options(parser, ("full", "json"))
    parser.add_argument("--line", type=int, help="only the kernel at this line, for a factory that holds several")
    add_engine_options(parser)
    option = parser.add_argument
    option("--device", choices=get_args(DeviceChoice), default="auto", help="auto uses a GPU if there is one")
    option("--inputs", metavar="IN.npz", help="tensors and scalars by name; the others are random")
    option("--save", metavar="OUT.npz", help="write every tensor that the kernel stores to")
    option(
        "--reference",
        metavar="FUNCTION",
        help="also compare with this NumPy or torch function of the file, or a lambda",
    )
    option("--seed", type=int, default=0, help="of the random inputs (default: %(default)s)")
    option("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="default: %(default)g")
    option("--launcher", metavar="COMMAND", default="", help="run behind this prefix, such as 'ssh gpu-box'")


def job_from(arguments: argparse.Namespace) -> Job:
    return Job(arguments.file, arguments.kernel, None, request_from(arguments).arguments, arguments.target)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.seed < 0 or not 0 < arguments.timeout < 1e6:
        raise InputError("`--seed` cannot be negative, and `--timeout` must be between 0 and a million seconds")
    try:
        launcher = shlex.split(arguments.launcher)
    except ValueError as error:
        raise InputError(f"`--launcher {arguments.launcher}`: {error}") from None
    own = ("line", "engine", "device", "inputs", "save", "reference", "seed", "timeout")
    job = job_from(arguments)._replace(**{name: getattr(arguments, name) for name in own})
    reports: list[Report] = []

    def progress(step: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{printable(step)}{'...' * bool(step)}", end="", file=sys.stderr, flush=True)

    def show(job: Job) -> None:
        try:
            report = runner.run(job, progress)
        finally:
            progress("")
        if arguments.output_format == "full":
            print("\n" * bool(reports) + printable(report.text()), flush=True)
        reports.append(report)

    with Runner(launcher, arguments.python) as runner:
        show(job)
        for line in reports[0].later_kernels:
            show(job._replace(line=line))
    if arguments.output_format == "json":
        json.dump([report.to_json() for report in reports], sys.stdout, indent=2)
        print()
    return int(not all(report.ok for report in reports))
