"""Plants mistakes in corpus kernels, and compares what tile-lint and TileLang say about them.

    python -m benchmarks.mutants [--seed N] [--per-kernel N] [--kernels N] [--list]

The kernels are the short ones whose arguments the corpus gives and that TileLang lowers unchanged. For each,
some kinds of mistake are drawn, and one place for each kind. TileLang's verdicts are kept in the corpus cache.
"""

import argparse
import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import corpus_files
from benchmarks.mutations import Mutation, mutations
from benchmarks.oracle import oracle
from tile_compiler.driver import KernelReport
from tile_compiler.findings import Finding, Fix
from tile_compiler.ir.traverse import statements
from tile_compiler.options import SourceFile
from tile_compiler.syntax.tree import Tree, walk
from tile_lsp.upstream.client import KernelCall, Upstream, call_of
from tile_lsp.workspace.analysis import Request, Workspace
from tile_lsp.workspace.edits import apply_fixes
from tile_lsp.workspace.files import may_hold_kernels

_MAX_STATEMENTS = 50
"""TileLang takes seconds over each mutant of a longer kernel."""


class Verdict(NamedTuple):
    error: str | None
    source: str
    """A digest of the generated code."""


class Result(NamedTuple):
    place: str
    mutation: Mutation
    verdict: Verdict
    changes_code: bool
    findings: list[Finding]
    """Errors and warnings that the unchanged kernel does not have."""
    fixes: list[bool]
    """For each fix that they offer, whether it leaves a file that parses and no longer has the finding."""

    @property
    def located(self) -> bool:
        """The changed statement is a finding's place, or one of its related places."""
        spans = (span for found in self.findings for span in (found.span, *(each.span for each in found.related)))
        return any(span.path == self.mutation.edit.span.path and span.line in self.mutation.lines for span in spans)

    @property
    def outcome(self) -> str:
        if self.verdict.error is not None:
            return "CAUGHT" if self.located else "MISSED"
        return "EXTRA" if self.findings else "QUIET" if self.changes_code else "SAME"


def verdict(upstream: Upstream, call: KernelCall) -> Verdict:
    request = json.dumps([call.text, call.function, dict(call.arguments), call.target, call.inner], sort_keys=True)
    kept = corpus_files.CACHE / "verdicts" / hashlib.sha256(request.encode()).hexdigest()
    if not kept.exists():
        answer = upstream.lower(call)
        digest = hashlib.sha256(answer.source.encode()).hexdigest()
        fresh = Verdict(answer.message if answer.status == "error" else None, digest)
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(fresh), encoding="utf-8")
    return Verdict(*json.loads(kept.read_text(encoding="utf-8")))


def corpus_kernels(workspace: Workspace, seed: int) -> Iterator[tuple[SourceFile, KernelReport]]:
    paths = sorted((corpus_files.tilelang_source() / "examples").rglob("*.py"))
    random.Random(seed).shuffle(paths)
    for path in paths:
        text = path.read_text(encoding="utf-8")
        if may_hold_kernels(text) and "ascend" not in path.parts:
            report = workspace.analyse(str(path), Request(specialisations=1, autotune_configs=1)).report
            for kernel in report.kernels:
                first = kernel.function.specialisations[0]
                given = all(each.source != "sample" for each in first.arguments.values())
                short = first.kernel and sum(1 for _ in statements(first.kernel.body)) <= _MAX_STATEMENTS
                if short and given and first.target.family == "cuda":
                    yield SourceFile(str(path), text), kernel


def draw(source: SourceFile, kernel: KernelReport, seed: int, count: int) -> list[Mutation]:
    line = kernel.function.name_span.line
    function = next(each for each in walk(Tree(*source).body) if each.line == line)
    by_kind = defaultdict(list)
    for mutation in mutations(function):
        by_kind[mutation.kind].append(mutation)
    rng = random.Random(f"{seed} {Path(source.path).name} {line}")
    return [rng.choice(by_kind[kind]) for kind in rng.sample(sorted(by_kind), min(count, len(by_kind)))]


def problems(workspace: Workspace, call: KernelCall, kernel: KernelReport) -> dict[tuple[str, int], Finding]:
    target = kernel.function.specialisations[0].target
    request = Request(call.function, call.arguments, target, specialisations=1, autotune_configs=1)
    report = workspace.analyse(call.path, request, call.text).report
    return {(found.rule, found.span.line): found for found in report.findings if found.severity != "hint"}


def fix_works(workspace: Workspace, call: KernelCall, kernel: KernelReport, found: Finding) -> bool:
    assert call.text and found.fix
    text, _ = apply_fixes(call.text, [found.fix])
    left = problems(workspace, call._replace(text=text), kernel).values()
    return not any(
        each.rule == "syntax-error" or (each.rule, each.message) == (found.rule, found.message) for each in left
    )


def results(seed: int, per_kernel: int, most: int) -> Iterator[Result]:
    workspace, used = Workspace(), 0
    with oracle(timeout=60) as upstream:
        for source, kernel in corpus_kernels(workspace, seed):
            call = call_of(source, kernel.function, kernel.function.specialisations[0])
            original = verdict(upstream, call)
            if original.error is not None:
                continue
            known = problems(workspace, call, kernel)
            for mutation in draw(source, kernel, seed, per_kernel):
                mutant = call._replace(text=apply_fixes(source.text, [Fix("", (mutation.edit,))])[0])
                found = [each for key, each in problems(workspace, mutant, kernel).items() if key not in known]
                theirs = verdict(upstream, mutant)
                place = f"{Path(source.path).relative_to(corpus_files.tilelang_source())}:{mutation.edit.span.line}"
                fixes = [fix_works(workspace, mutant, kernel, each) for each in found if each.fix]
                yield Result(place, mutation, theirs, theirs.source != original.source, found, fixes)
            used += 1
            if used == most:
                return


def describe(result: Result) -> str:
    ours = "; ".join(f"{found.rule}@{found.span.line}: {found.message}" for found in result.findings) or "nothing"
    ours += " (a fix does not work)" * (not all(result.fixes))
    theirs = " ".join((result.verdict.error or "accepts").split())[:240]
    return f"{result.place} {result.mutation.kind} -> {result.mutation.edit.text}\n  TileLang: {theirs}\n  ours: {ours}"


def row(kind: str, found: list[Result]) -> str:
    rejected = [result for result in found if result.verdict.error is not None]
    accepted = [result for result in found if result.verdict.error is None and result.changes_code]
    counts = (
        len(found),
        len(rejected),
        sum(bool(result.findings) for result in rejected),
        sum(result.located for result in rejected),
        len(accepted),
        sum(bool(result.findings) for result in accepted),
    )
    return f"| {kind} | {' | '.join(map(str, counts))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-kernel", type=int, default=5)
    parser.add_argument("--kernels", type=int, default=0, help="stop after this many (default: all)")
    parser.add_argument("--list", action="store_true", help="show each mutant, with both verdicts")
    options = parser.parse_args()
    by_kind = defaultdict(list)
    for result in results(options.seed, options.per_kernel, options.kernels):
        by_kind[result.mutation.kind].append(result)
        if options.list:
            print(result.outcome, describe(result), flush=True)
    print("| Mistake | Mutants | TileLang rejects | We report | At its line | TileLang accepts, changed | We report |")
    print("|---|---|---|---|---|---|---|")
    for kind in sorted(by_kind):
        print(row(kind, by_kind[kind]))
    every = [result for found in by_kind.values() for result in found]
    print(row("All", every))
    fixes = [works for result in every for works in result.fixes]
    print(f"\n{sum(fixes)} of the {len(fixes)} fixes offered leave a file that parses and no longer has the finding.")


if __name__ == "__main__":
    main()
