"""Prints the CUDA or AscendC that a kernel lowers to. A file with several kernels gives one unit of source for each."""

import argparse
import json
import sys

from tile_compiler.lowering import lower
from tile_lsp.cli.options import add_kernel_options, request_from
from tile_lsp.cli.run import add_engine_options, job_from
from tile_lsp.cli.snippets import Snippets
from tile_lsp.cli.terminal import Painter, complain, printable, shown_path
from tile_lsp.run.client import Runner
from tile_lsp.run.selection import selected_by_arguments
from tile_lsp.workspace.analysis import Workspace, argument_names, check_argument_names
from tile_lsp.workspace.outcome import crash_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_kernel_options(parser, ("full", "json"))
    add_engine_options(parser)


def _emit_with_tilelang(arguments: argparse.Namespace) -> int:
    job = job_from(arguments)
    with Runner(python=arguments.python) as runner:
        reports = [runner.emit(job)]
        reports += [runner.emit(job._replace(line=line)) for line in reports[0].later_kernels]
    for report in reports:
        for note in report.notes:
            print(printable(note), file=sys.stderr)
        if failure := report.failure:
            line = failure.line or report.line
            complain(f"{failure.path or report.path}{f':{line}' if line else ''}: {failure.message}")
    units = [{"name": report.kernel, "source": report.source} for report in reports if report.source is not None]
    if arguments.output_format == "json":
        print(json.dumps(units, indent=2))
    else:
        print("\n".join(unit["source"] for unit in units), end="")
    return int(len(units) < len(reports))


def execute(arguments: argparse.Namespace) -> int:
    if arguments.engine == "tilelang":
        return _emit_with_tilelang(arguments)
    request = request_from(arguments)._replace(specialisations=1, autotune_configs=0)
    analysis = Workspace().analyse(arguments.file, request)
    problems = [found for found in analysis.report.findings if found.severity != "hint"]
    snippets = Snippets(Painter(sys.stderr))
    for found in problems:
        print(snippets.full(found), file=sys.stderr)
    if problems and not analysis.report.kernels:
        return 1
    kernels = analysis.kernels_named(request.kernel)
    check_argument_names(request, argument_names(kernels))

    status, units = int(bool(problems)), []
    for kernel in selected_by_arguments(kernels):
        name, lowered = kernel.function.name, lower(kernel.compilations[0])
        place = f"{analysis.path}:{kernel.function.name_span.line}"
        if lowered.crash:
            complain(crash_report(place, lowered.crash))
            status = 2
        elif lowered.generated is None:
            advice = "" if kernel.compilations[0].errors else " `--engine tilelang` shows TileLang's own code."
            complain(f"{place}: no code for `{name}`: {lowered.reason}.{advice}")
            status = status or 1
        else:
            units.append((name, lowered.generated))
    if arguments.output_format == "json":
        items = [
            {
                "name": name,
                "language": unit.language,
                "source": unit.text,
                "line_map": [
                    line.origin and {**line.origin.span._asdict(), "path": shown_path(line.origin.span.path)}
                    for line in unit.lines
                ],
            }
            for name, unit in units
        ]
        print(json.dumps(items, indent=2))
    else:
        print("\n".join(unit.text for _, unit in units), end="")
    return status
