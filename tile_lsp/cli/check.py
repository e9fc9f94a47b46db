"""Reports mistakes in TileLang kernels, without running or importing them."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TextIO

from tile_compiler.findings import Finding
from tile_compiler.limits import MAX_FILE_BYTES
from tile_compiler.source import split_lines
from tile_lsp.cli.formats import FORMATS
from tile_lsp.cli.options import add_kernel_options, existing, no_kernel_named, request_from
from tile_lsp.cli.snippets import Snippets, concise
from tile_lsp.cli.terminal import Painter, complain, plural, printable, shown_path, table, with_progress
from tile_lsp.workspace.analysis import Request, Workspace, check_argument_names
from tile_lsp.workspace.batch import run_all
from tile_lsp.workspace.cache import Cache, default_folder
from tile_lsp.workspace.discovery import python_files
from tile_lsp.workspace.files import FileText, InputError, decode, may_hold_kernels, read, rewrite
from tile_lsp.workspace.outcome import Outcome, fix_all, outcome_of, outcome_of_error
from tile_lsp.workspace.settings import rules_named

_MOST_OBSTACLES_SHOWN = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", help="files or folders, or - for standard input; default: this folder")
    add_kernel_options(parser, ("full", "concise", *FORMATS))
    add("--fix", action="store_true", help="apply the fixes that cannot change what a working kernel does")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff, the other fixes too")
    add("--diff", action="store_true", help="print what --fix would change, and write nothing")
    add("--select", metavar="RULE", action="append", help="only these rules, separated by commas")
    add("--ignore", metavar="RULE", action="append", default=[], help="not these rules")
    add("--hints", action="store_true", help="also show hints: performance advice, and findings on sampled arguments")
    add("--statistics", action="store_true", help="count the findings of each rule")
    add("--stdin-filename", metavar="PATH", help="read standard input as if it were this file")
    add("--force-exclude", action="store_true", help="apply `exclude` even to files that are named outright")
    add("--no-cache", action="store_true", help="neither read nor write the cache")


class _Job(NamedTuple):
    """What to do with each file. It travels to the workers."""

    request: Request
    cache: Cache | None
    fix: bool
    diff: bool
    unsafe: bool

    def run(self, file: tuple[str, FileText]) -> Outcome:
        path, source = file
        try:
            outcome, text = self.check(path, source)
            if text != source.text and not self.diff:
                rewrite(path, source, text)
            return outcome
        except Exception as error:
            return outcome_of_error(_WORKSPACE, self.request, path, error)

    def check(self, path: str, source: FileText) -> tuple[Outcome, str]:
        analysis = _WORKSPACE.analyse(path, self.request, source.text)
        outcome = outcome_of(analysis)
        if self.cache:
            self.cache.put(outcome, source.text, analysis.settings, analysis.dependencies)
        if not (self.fix or self.diff):
            return outcome, source.text
        fixed, count = fix_all(_WORKSPACE, self.request, analysis, self.unsafe)
        diff = _diff(path, source.text, fixed.text) if self.diff else ""
        return outcome_of(fixed)._replace(fixed=count, diff=diff), fixed.text

    def known(self, path: str, source: FileText) -> Outcome | None:
        """The outcome, where it takes no analysis."""
        if not may_hold_kernels(source.text):
            return Outcome(path)
        cached = self.cache and self.cache.get(path, source.text, _WORKSPACE.settings_for(os.path.dirname(path)))
        return None if not cached or ((self.fix or self.diff) and any(f.fix for f in cached.findings)) else cached


_WORKSPACE = Workspace()


def _diff(path: str, before: str, after: str) -> str:
    from difflib import unified_diff

    lines = unified_diff(split_lines(before), split_lines(after), shown_path(path), shown_path(path))
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def _check_files(job: _Job, paths: Sequence[str]) -> list[Outcome]:
    outcomes, pending = [], []
    for path in paths:
        try:
            source = read(path)
            if known := job.known(path, source):
                outcomes.append(known)
            else:
                pending.append((path, source))
        except InputError as error:
            outcomes.append(outcome_of_error(_WORKSPACE, job.request, path, error))

    def died(file: tuple[str, FileText]) -> Outcome:
        return Outcome(file[0], failures=(f"{file[0]}: the process that was checking this file died.",))

    pending.sort(key=lambda file: -len(file[1].text))  # No long file should be left for the end.
    outcomes += with_progress(run_all(job.run, pending, died), len(pending))
    return sorted(outcomes, key=lambda outcome: outcome.path)


def _rules(lists: list[str]) -> tuple[str, ...]:
    return rules_named(name for listed in lists for name in listed.replace(",", " ").split())


def execute(arguments: argparse.Namespace) -> int:
    select = None if arguments.select is None else _rules(arguments.select)
    request = request_from(arguments)._replace(select=select, ignore=_rules(arguments.ignore), hints=arguments.hints)
    from_stdin = arguments.paths == ["-"] or arguments.stdin_filename is not None
    cache = None if arguments.no_cache or from_stdin else Cache(default_folder(), request)
    job = _Job(request, cache, arguments.fix, arguments.diff, arguments.unsafe_fixes)
    texts, report_to = {}, sys.stdout
    if from_stdin:
        path = os.path.abspath(arguments.stdin_filename or "-")
        source = decode(path, sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
        wanted = python_files([path], _WORKSPACE.settings_for, arguments.force_exclude) and not job.known(path, source)
        outcome, texts[path] = job.check(path, source) if wanted else (Outcome(path), source.text)
        outcomes = [outcome]
        if arguments.fix and not arguments.diff:
            sys.stdout.buffer.write(texts[path].encode(source.encoding))
            report_to = sys.stderr
    else:
        paths = python_files(existing(arguments.paths), _WORKSPACE.settings_for, arguments.force_exclude)
        outcomes = _check_files(job, paths)

    failures = list(dict.fromkeys(failure for outcome in outcomes for failure in outcome.failures))
    if request.kernel and not failures and not any(outcome.kernels for outcome in outcomes):
        raise no_kernel_named(request.kernel)
    # A kernel that was read only in part may have sizes that were never reached.
    if not failures and any(o.kernels for o in outcomes) and not any(o.partial for o in outcomes):
        check_argument_names(request, {name for outcome in outcomes for name in outcome.arguments})
    # Selecting a rule by name asks for all that it has to say.
    show_hints = arguments.hints or select is not None
    findings = [f for outcome in outcomes for f in outcome.findings if show_hints or not f.sampled]
    if arguments.diff:
        _print_diffs(outcomes)
    else:
        _print_findings(findings, arguments, Snippets(Painter(report_to), texts), report_to)
        _print_obstacles(outcomes)
        if arguments.output_format not in FORMATS:
            print(_summary(outcomes, findings), file=report_to)
    for failure in failures:
        complain(failure)
    failed = any(o.diff for o in outcomes) if arguments.diff else any(f.severity != "hint" for f in findings)
    return 2 if failures else int(failed)


def _print_diffs(outcomes: Sequence[Outcome]) -> None:
    diff = "".join(outcome.diff for outcome in outcomes)
    sys.stdout.write(printable(diff.replace("\r\n", "\n")) if sys.stdout.isatty() else diff)
    print(f"Would apply {plural(sum(outcome.fixed for outcome in outcomes), 'fix')}.", file=sys.stderr)


def _print_findings(findings: list[Finding], arguments: argparse.Namespace, snippets: Snippets, to: TextIO) -> None:
    if arguments.statistics:
        counts = Counter((found.rule, found.severity) for found in findings).most_common()
        if arguments.output_format == "json":
            import json

            text = json.dumps([{"rule": r, "severity": s, "count": n} for (r, s), n in counts], indent=2)
        else:
            text = table([(f"{count:>5}", severity, rule) for (rule, severity), count in counts])
    elif arguments.output_format in FORMATS:
        text = FORMATS[arguments.output_format](findings)
    elif arguments.output_format == "concise":
        text = "\n".join(concise(found, Painter(to)) for found in findings)
    else:
        text = "\n".join(map(snippets.full, findings))
    if text:
        print(text, file=to)


def _print_obstacles(outcomes: Sequence[Outcome]) -> None:
    """A large tree always has some, which the summary counts. A limit that was hit is named all the same."""
    notes = [(outcome.path, obstacle) for outcome in outcomes for obstacle in outcome.obstacles]
    for path, obstacle in notes:
        if len(notes) <= _MOST_OBSTACLES_SHOWN or " limit " in obstacle:
            print(printable(f"note: {shown_path(path)}:{obstacle}"), file=sys.stderr)


def _summary(outcomes: Sequence[Outcome], findings: Sequence[Finding]) -> str:
    kernels, partial, fixed = (sum(getattr(o, field) for o in outcomes) for field in ("kernels", "partial", "fixed"))
    checked = f"Checked {plural(kernels, 'kernel')} in {plural(len(outcomes), 'file')}"
    if partial:
        checked += f", {partial} only in part (`tile-lint kernels` says why)"
    levels = Counter(found.severity for found in findings)
    counted = ", ".join(plural(levels[level], level) for level in ("error", "warning", "hint") if levels[level])
    sentences = [f"{checked}: {counted or 'no mistakes found'}."]
    if fixed:
        sentences.append(f"Applied {plural(fixed, 'fix')}.")
    fixable = Counter(found.fix.safe for found in findings if found.fix and found.severity != "hint")
    for safe, flags in ((True, "--fix"), (False, "--fix --unsafe-fixes")):
        if fixable[safe]:
            sentences.append(f"{fixable[safe]} fixable with `{flags}`.")
    return " ".join(sentences)
