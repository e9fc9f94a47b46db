"""Finds the kernel that a job means, with the arguments that it is to be run with."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tile_compiler.driver import Compilation
from tile_compiler.interpreter.numbers import Array
from tile_compiler.ir.expr import constant
from tile_compiler.options import SourceFile
from tile_lsp.run.inputs import load_archive
from tile_lsp.run.job import Job
from tile_lsp.run.report import Report, RunFailed
from tile_lsp.run.selection import at_line, selected_by_arguments
from tile_lsp.run.sizes import choose_scalars, free_variables, sizes_from, tensors_of
from tile_lsp.upstream.client import KernelCall, call_of
from tile_lsp.workspace.analysis import Request, Workspace, argument_names, check_argument_names
from tile_lsp.workspace.settings import target_named

Given = dict[str, dict[str, str]]
"""As in `Report.arguments`."""


class Choice(NamedTuple):
    compilation: Compilation
    call: KernelCall
    """For TileLang to build the same kernel."""
    report: Report
    """As far as it is known before anything has run."""


def _analysed(job: Job, target: str | None, ours: Given) -> Choice:
    """`ours` are further arguments, which the user did not give."""
    workspace = Workspace()
    workspace.unsaved.update(job.unsaved)
    stated = {**{name: given["value"] for name, given in ours.items()}, **job.arguments}
    request = Request(job.kernel, stated, target_named(target) if target else None)
    analysis = workspace.analyse(job.path, request._replace(specialisations=1, autotune_configs=0))
    errors = [found for found in analysis.report.findings if found.severity == "error"]
    if errors and not analysis.report.kernels:
        raise RunFailed(f"{errors[0].message} [{errors[0].rule}]", errors[0].span.path, errors[0].span.line)
    kernels = analysis.kernels_named(job.kernel)
    built = (kernel.compilations[0].facts for kernel in kernels)
    at_run_time = {variable.name for facts in built if facts for variable in free_variables(facts.kernel)}
    check_argument_names(Request(arguments=job.arguments), argument_names(kernels) | at_run_time)
    kernel, *later = selected_by_arguments(kernels) if job.line is None else [at_line(kernels, job.path, job.line)]
    function, compilation = kernel.function, kernel.compilations[0]
    specialisation, given = compilation.specialisation, compilation.specialisation.arguments
    broken_lines = (found for found in errors if found.rule == "syntax-error")
    return Choice(
        compilation._replace(findings=(*compilation.findings, *broken_lines)),
        call_of(SourceFile(analysis.path, analysis.text), function, specialisation, stated)._replace(
            roots=tuple(analysis.settings.src)
        ),
        Report(
            os.path.abspath(job.path),
            function.name,
            function.name_span.line,
            specialisation.target.name,
            arguments={n: {"value": a.value, "source": a.source} for n, a in given.items() if a.source != "symbolic"}
            | ours,
            later_kernels=tuple(each.function.name_span.line for each in later),
        ),
    )


def _misfits(choice: Choice, arrays: Mapping[str, Array]) -> list[tuple[int, int]]:
    """Each constant extent that an array disagrees with, and the array's."""
    tensors = tensors_of(choice.compilation.facts.kernel) if choice.compilation.facts else []
    pairs = (
        pair for t in tensors for pair in zip(map(constant, t.shape), np.shape(arrays.get(t.name, 0)), strict=False)
    )
    return [(wanted, actual) for wanted, actual in pairs if wanted is not None and wanted != actual]


def _open_arguments(compilation: Compilation, arrays: Mapping[str, Array]) -> Given:
    """Values for the factory's arguments that analysis kept as symbols. A real build has constants there."""
    if compilation.facts is None:
        return {}
    kernel, given = compilation.facts.kernel, compilation.specialisation.arguments
    shaped = {tensor: np.asarray(arrays[tensor.name]) for tensor in tensors_of(kernel) if tensor.name in arrays}
    settled = sizes_from(shaped, {})
    names = {name for name, argument in given.items() if argument.source == "symbolic"}
    symbols = [
        variable for variable in free_variables(kernel) if variable.name in names and variable not in kernel.params
    ]
    scalars = choose_scalars(kernel, settled, symbols)
    return {v.name: {"value": repr(scalars[v]), "source": "inputs" if v in settled else "our default"} for v in symbols}


def choose(job: Job, target: str | None) -> Choice:
    """Arguments that nothing gives take their values from the shapes in `--inputs`, or else from us."""
    choice, arrays = _analysed(job, target, {}), load_archive(job.inputs) if job.inputs else {}
    chosen: Given = {}
    for name, given in choice.report.arguments.items():
        misfits = _misfits(choice, arrays) if given["source"] == "sample" else []
        for actual in {actual for wanted, actual in misfits if str(wanted) == given["value"]}:
            trial = _analysed(job, target, more := {**chosen, name: {"value": str(actual), "source": "inputs"}})
            if trial.compilation.facts and len(_misfits(trial, arrays)) < len(misfits):
                choice, chosen = trial, more
                break
    if still_open := _open_arguments(choice.compilation, arrays):
        trial = _analysed(job, target, {**chosen, **still_open})
        if arrays or (trial.compilation.facts and not trial.compilation.errors):
            return trial
    return choice
