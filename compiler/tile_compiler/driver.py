"""Checks one file: evaluates its kernels, runs the rules on each specialisation, and merges what they find."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tile_compiler.dialects.library import LIBRARY
from tile_compiler.evaluate.module import evaluate_file
from tile_compiler.evaluate.results import KernelFunction, Specialisation
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, Refusal, Severity
from tile_compiler.options import Loader, Options, SourceFile
from tile_compiler.rules import rule, rule_names
from tile_compiler.source import Span
from tile_compiler.suppressions import Suppressions
from tile_compiler.verdict import grade, merge, most_specific, place_in


class Compilation(NamedTuple):
    specialisation: Specialisation
    facts: Facts | None
    findings: tuple[Finding, ...]
    """Graded, and without the suppressed ones."""
    crash: str | None = None

    @property
    def errors(self) -> list[Finding]:
        return [found for found in self.findings if found.severity == "error"]


class KernelReport(NamedTuple):
    function: KernelFunction
    compilations: tuple[Compilation, ...]

    @property
    def understood(self) -> bool:
        return all(c.facts and not c.crash and not c.specialisation.obstacle for c in self.compilations)


class Crash(NamedTuple):
    """Our own failure on one kernel."""

    span: Span
    kernel: str
    trace: str


class FileReport(NamedTuple):
    findings: tuple[Finding, ...] = ()
    kernels: tuple[KernelReport, ...] = ()
    crashes: tuple[Crash, ...] = ()


class _Verdict(NamedTuple):
    """What the rules made of one specialisation, before grading and suppressions."""

    function: str
    rules: tuple[str, ...]
    compilation: Compilation


Memory = dict[tuple[Span, int], _Verdict]
"""Passed from one check of a file to the next, so that only changed kernels go through the rules and a back end."""


class _RememberingLoader:
    """Keeps the texts that were evaluated, so that fixes and suppressions see exactly those."""

    def __init__(self, source: SourceFile, loader: Loader) -> None:
        self.texts = {source.path: source.text}
        self._loader = loader

    def find(self, module: str, level: int, importer: str) -> SourceFile | None:
        found = self._loader.find(module, level, importer)
        return found and SourceFile(found.path, self.texts.setdefault(found.path, found.text))

    def read(self, path: str) -> str:
        return self.texts.get(path, "")


def check_file(
    source: SourceFile,
    loader: Loader,
    options: Options,
    rules: Mapping[str, Severity] | None = None,
    memory: Memory | None = None,
) -> FileReport:
    """`rules` gives the rules to run and the severity of each; the default is all, as their modules say."""
    if rules is None:
        rules = {name: rule(name).severity for name in rule_names()}
    files = _RememberingLoader(source, loader)
    evaluation = evaluate_file(source, files, options, LIBRARY)
    suppressions = Suppressions(source.path, evaluation.comments, files.read)

    def settle(found: Sequence[Finding], specialisation: Specialisation | None) -> tuple[Finding, ...]:
        kept = [f for f in most_specific(found) if f.rule in rules and not suppressions.silences(f)]
        return tuple(place_in(source.path, grade(f, rules[f.rule], specialisation)) for f in kept)

    memory = {} if memory is None else memory
    _forget_replaced(memory, evaluation.kernels, options.kernel)
    findings = list(settle(evaluation.findings, None))
    kernels, crashes = [], []
    for function in evaluation.kernels:
        compilations = []
        for number, specialisation in enumerate(function.specialisations):
            key = function.name_span, number
            # The evaluator gives the same object again for as long as all that it read is unchanged.
            known = memory.get(key)
            if not known or known.compilation.specialisation is not specialisation or known.rules != tuple(rules):
                memory[key] = _Verdict(
                    function.name, tuple(rules), _run_rules(specialisation, rules, files.read, options)
                )
            compilation = memory[key].compilation
            compilations.append(compilation._replace(findings=settle(compilation.findings, specialisation)))
        kernels.append(KernelReport(function, tuple(compilations)))
        crashes += [Crash(function.name_span, function.name, c.crash) for c in compilations if c.crash][:1]
        merged = merge(function, [c.findings for c in compilations], rules.get("autotune-config"))
        findings += [f for f in merged if not suppressions.silences(f)]
    if "unused-ignore" in rules and not options.kernel:
        understood = [kernel.function for kernel in kernels if kernel.understood]
        findings += [f._replace(severity=rules[f.rule]) for f in suppressions.unused(understood, rules)]

    # Kernels that share a factory or a macro repeat its mistakes.
    distinct: dict[tuple[Span, str], Finding] = {}
    for each in sorted(findings, key=lambda f: f.severity == "hint"):
        distinct.setdefault((each.span, each.rule), each)
    return FileReport(tuple(distinct[key] for key in sorted(distinct)), tuple(kernels), tuple(crashes))


def _forget_replaced(memory: Memory, kernels: Sequence[KernelFunction], only: str | None) -> None:
    """A check of `only` one function cannot tell which of the others are still there."""
    present = {(kernel.name_span, number) for kernel in kernels for number in range(len(kernel.specialisations))}
    for key in memory.keys() - present:
        if only in (None, memory[key].function):
            del memory[key]


def _run_rules(
    specialisation: Specialisation, rules: Mapping[str, Severity], read: Callable[[str], str], options: Options
) -> Compilation:
    found, crash = list(specialisation.findings), specialisation.crash
    if specialisation.kernel is None:
        return Compilation(specialisation, None, tuple(found), crash)
    facts = Facts(specialisation.kernel, read, options.checkpoint)
    for each in map(rule, rules):
        if each.check and (each.families is None or facts.kernel.target.family in each.families):
            facts.checkpoint()
            try:
                found += each.check(facts)
            except Refusal:
                continue  # Unknown is silent.
            except Exception:
                crash = crash or traceback.format_exc()
    return Compilation(specialisation, facts, tuple(found), crash)
