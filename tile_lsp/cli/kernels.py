"""Lists each kernel with the arguments it was checked with, where they came from, and how far it was understood."""

import argparse
import ast
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tile_compiler.driver import Compilation, KernelReport
from tile_compiler.ir.arith import product
from tile_compiler.ir.expr import constant
from tile_compiler.layout.resources import summarise
from tile_compiler.lowering import lower
from tile_compiler.rules import rule
from tile_lsp.cli.options import add_kernel_options, existing, no_kernel_named, request_from
from tile_lsp.cli.terminal import complain, plural, printable, shown_path, table, with_progress
from tile_lsp.workspace.analysis import Request, Workspace, argument_names, check_argument_names
from tile_lsp.workspace.batch import run_all
from tile_lsp.workspace.discovery import python_files
from tile_lsp.workspace.files import may_hold_kernels, read
from tile_lsp.workspace.outcome import crash_report, failure_message

Row = dict[str, Any]

MAX_LISTED_CONFIGS = 2048

_CONFIG_COLUMNS = {
    "shared_bytes": "shared bytes",
    "accumulator_registers": "accumulator registers",
    "threads": "launched threads",
    "instruction": "instruction",
}
_WORKSPACE = Workspace()


class _Listing(NamedTuple):
    path: str
    rows: list[Row]
    failures: list[str]
    arguments: set[str]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", help="files or folders; default: this folder")
    add_kernel_options(parser, ("full", "concise", "json"))
    parser.add_argument("--configs", action="store_true", help="a row for each autotune config, with its verdict")
    parser.add_argument("--no-cache", action="store_true", help=argparse.SUPPRESS)


def _largest(values: Iterator[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _row(kernel: KernelReport, compilation: Compilation) -> Row:
    lowered, specialisation = lower(compilation), compilation.specialisation
    launches = specialisation.kernel.launches if specialisation.kernel else []
    entries = lowered.generated.entries if lowered.generated else ()
    return {
        "path": shown_path(kernel.function.name_span.path),
        "line": kernel.function.name_span.line,
        "name": kernel.function.name,
        "target": specialisation.target.name,
        "status": lowered.status,
        "reason": lowered.reason,
        "arguments": {name: {"value": a.value, "source": a.source} for name, a in specialisation.arguments.items()},
        "threads": _largest(constant(product(launch.threads)) for launch in launches),
        "shared_bytes": _largest(constant(entry.shared_bytes) for entry in entries),
    }


def _json_value(text: str) -> object:
    """A number, flag or string as JSON's own; anything else stays Python text."""
    with suppress(ValueError, SyntaxError, TypeError):
        value = ast.literal_eval(text)
        if isinstance(value, int | float | str | None):
            return value
    return text


def _config_row(compilation: Compilation) -> Row:
    row: Row = {"config": dict(compilation.specialisation.config or {}), **dict.fromkeys(_CONFIG_COLUMNS)}
    obstacle = compilation.specialisation.obstacle
    verdict, reason = "unknown", obstacle and str(obstacle)
    if compilation.facts and compilation.facts.kernel.target.family == "cuda":
        summary = summarise(compilation.facts)
        row |= {column: getattr(summary, column) for column in _CONFIG_COLUMNS}
        if not obstacle and not compilation.crash:
            verdict = "spills" if summary.must_spill else "ok"
    fatal = [f for f in compilation.findings if rule(f.rule).severity == "error" or f.rule == "uneven-fragment"]
    if worst := min(fatal, key=lambda found: bool(found.sampled), default=None):
        verdict, reason = worst.rule + "?" * bool(worst.sampled), f"line {worst.span.line}: {worst.message}"
    return {**row, "verdict": verdict, "reason": reason}


def _list_file(request: Request, path: str) -> _Listing:
    listing = _Listing(path, [], [], set())
    try:
        text = read(path).text
        for kernel in _WORKSPACE.analyse(path, request, text).report.kernels if may_hold_kernels(text) else ():
            first = kernel.compilations[0]
            listing.arguments.update(argument_names([kernel]))
            listing.rows.append(_row(kernel, first))
            if request.autotune_configs:
                tuned = [each for each in kernel.compilations if each.specialisation.config is not None]
                listing.rows[-1]["configs"] = [_config_row(each) for each in tuned or [first]]
                listing.rows[-1]["configs_total"] = tuned[0].specialisation.configs_total if tuned else 1
            if crash := lower(first).crash:
                listing.failures.append(crash_report(f"{path}:{kernel.function.name_span.line}", crash))
    except Exception as error:
        listing.failures.append(failure_message(path, error))
    return listing


def _describe(row: Row, full: bool) -> str:
    facts = [row["target"]]
    worker, memory = (
        ("vector core", "bytes of UB") if row["target"].startswith("ascend") else ("thread", "shared bytes")
    )
    facts += [plural(row["threads"], worker)] if row["threads"] else []
    facts += [f"{row['shared_bytes']:,} {memory}"] if row["shared_bytes"] else []
    lines = [f"{row['path']}:{row['line']}: {row['name']}: {row['status']} ({', '.join(facts)})"]
    if full:
        lines += [f"    because of {row['reason']}"] if row["reason"] else []
        by_source: dict[str, list[str]] = {}
        for name, given in row["arguments"].items():
            shown = name if given["source"] == "symbolic" else f"{name}={given['value']}"
            by_source.setdefault(given["source"], []).append(shown)
        lines += [f"    {source}: {', '.join(values)}" for source, values in by_source.items()]
    if configs := row.get("configs"):
        lines += ["    " + line for line in _config_lines(configs, row["configs_total"], full)]
    return printable("\n".join(lines))


def _config_lines(configs: list[Row], total: int, full: bool) -> Iterator[str]:
    keys = list(dict.fromkeys(key for each in configs for key in each["config"]))
    columns = (*_CONFIG_COLUMNS, "verdict")
    cells = [
        [
            *(each["config"].get(key, "") for key in keys),
            *("-" if each[c] in (None, "") else str(each[c]) for c in columns),
        ]
        for each in configs
    ]
    yield from table([[*keys, *_CONFIG_COLUMNS.values(), "verdict"], *cells]).splitlines()
    if keys:
        counts = Counter(each["verdict"] for each in configs).most_common()
        shown = plural(total, "config") if len(configs) == total else f"{len(configs)} of {total} configs"
        yield f"{shown}: {', '.join(f'{count} {verdict}' for verdict, count in counts)}"
    else:
        yield "No autotune configs apply, so this is the kernel with the arguments above."
    reasons = {each["verdict"]: each["reason"] for each in reversed(configs) if each["reason"] and full}
    yield from (f"{verdict}, first at {reason}" for verdict, reason in reversed(reasons.items()))


def execute(arguments: argparse.Namespace) -> int:
    request = request_from(arguments)._replace(specialisations=1, autotune_configs=MAX_LISTED_CONFIGS, always_tune=True)
    if not arguments.configs:
        request = request._replace(select=(), autotune_configs=0, always_tune=False)
    paths = python_files(existing(arguments.paths), _WORKSPACE.settings_for, force_exclude=False)

    def died(path: str) -> _Listing:
        return _Listing(path, [], [f"{path}: the process that was reading this file died."], set())

    results = with_progress(run_all(partial(_list_file, request), paths, died), len(paths))
    listings = sorted(results, key=lambda listing: listing.path)
    rows = [row for listing in listings for row in listing.rows]
    failures = dict.fromkeys(failure for listing in listings for failure in listing.failures)
    if request.kernel and not rows and not failures:
        raise no_kernel_named(request.kernel)
    if rows and not failures and all(row["status"] in ("lowered", "checked") for row in rows):
        check_argument_names(request, {name for listing in listings for name in listing.arguments})
    if arguments.output_format == "json":
        for given in (given for row in rows for given in row["arguments"].values()):
            given["value"] = _json_value(given["value"])
        print(json.dumps(rows, indent=2))
    else:
        print("\n".join(_describe(row, arguments.output_format == "full") for row in rows) or "No kernels found.")
    for failure in failures:
        complain(failure)
    return 2 if failures else 0
