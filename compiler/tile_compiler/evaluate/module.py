"""Evaluates a file: its kernels, each for the arguments that can be found or sampled."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence

from tile_compiler.evaluate.callers import calls_of, follow_host_code
from tile_compiler.evaluate.directives import Directive, comment_overrides, read_directives, text_overrides
from tile_compiler.evaluate.discovery import Catalogue, Entry
from tile_compiler.evaluate.interpreter import Interpreter
from tile_compiler.evaluate.kernels import Invocation
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.memo import remembered
from tile_compiler.evaluate.results import FileEvaluation, KernelFunction
from tile_compiler.evaluate.run import Override, Request
from tile_compiler.evaluate.scopes import Module
from tile_compiler.evaluate.specialise import specialise
from tile_compiler.evaluate.targets import compatible
from tile_compiler.evaluate.values import Library
from tile_compiler.findings import Finding
from tile_compiler.options import Loader, Options, SourceFile
from tile_compiler.syntax.tree import Tree

_RECURSION_LIMIT = 12_000
"""Each of the user's nested calls takes a dozen of our frames, and each nested operation three."""


def evaluate_file(source: SourceFile, loader: Loader, options: Options, library: Library) -> FileEvaluation:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    tree = Tree(*source)
    comments = tuple(tree.comments)
    findings = [Finding("syntax-error", *problem) for problem in tree.problems()]
    catalogue = Catalogue(tree.body)
    directives, mistakes = read_directives(comments, catalogue.entries)
    entries = [entry for entry in catalogue.entries if options.kernel in (None, entry.line.name)]
    if not entries:
        return FileEvaluation((), tuple(findings), comments)

    dialect = library.default_target(source.text)
    declared = options.target or next((each.target for each in directives if each.target), options.project_target)
    declared = compatible(declared, dialect)
    # Among CUDA targets each kernel has its own. Any other decides what `tilelang` means in the whole file.
    target = declared if declared and declared.family.startswith("ascend") else dialect
    m = Interpreter(Module("__main__", tree), catalogue, loader, options, library, target)
    follow_host_code(m, entries)

    weakest = text_overrides(m, options.project_arguments, "settings")
    strongest = text_overrides(m, options.arguments, "--arg")
    settings = (
        options.specialisations,
        options.autotune_configs,
        options.always_tune,
        options.release,
        options.oldest_release,
    )
    kernels: list[KernelFunction] = []
    seen: Counter[str] = Counter()
    for entry in entries:
        requests = _requests(m, entry, [each for each in directives if each.entry is entry], weakest, strongest)
        line = entry.line
        seen[line.name] += 1
        inputs = line, requests, m.defined.get(line), m.wrappers.get(line)
        slot = line.name, seen[line.name], settings
        kernels += remembered(m, slot, inputs, lambda: specialise(m, entry, requests))  # noqa: B023
    findings += (*mistakes, *(found for found in m.host_notes.findings.values() if found.span.path == source.path))
    return FileEvaluation(tuple(kernels), tuple(findings), comments)


def _requests(
    m: Machine,
    entry: Entry,
    directives: Sequence[Directive],
    weakest: Mapping[str, Override],
    strongest: Mapping[str, Override],
) -> list[Request]:
    """One for each comment that gives arguments, else one for each call."""
    options = m.options
    calls: Sequence[Invocation | None] = calls_of(m, entry) or (None,)
    requests = []
    for directive in directives or (None,):
        given = comment_overrides(m, directive) if directive else {}
        target = options.target or (directive.target if directive else None) or options.project_target
        requests += [
            Request({**weakest, **given, **strongest}, target, call) for call in (calls[:1] if given else calls)
        ]
    return requests
