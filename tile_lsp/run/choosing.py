"""Finds the kernel that a job means, with the arguments that it is to be run with."""

import os
from typing import NamedTuple

from tile_compiler.driver import Compilation, KernelReport
from tile_compiler.options import SourceFile
from tile_lsp.run.job import Job
from tile_lsp.run.report import Report, RunFailed
from tile_lsp.run.sizes import free_variables
from tile_lsp.upstream.client import KernelCall, call_of
from tile_lsp.workspace.analysis import Request, Workspace, check_argument_names
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.settings import target_named


class Choice(NamedTuple):
    compilation: Compilation
    call: KernelCall
    """For TileLang to build the same kernel."""
    report: Report
    """As far as it is known before anything has run."""


def selected_by_arguments(kernels: list[KernelReport]) -> list[KernelReport]:
    """Leaves out what a factory defines but, for these arguments, does not return."""
    returned = [kernel for kernel in kernels if kernel.compilations[0].specialisation.returned]
    served = {kernel.function.name for kernel in returned}
    return [kernel for kernel in kernels if kernel in returned or kernel.function.name not in served]


def _at_line(kernels: list[KernelReport], path: str, line: int) -> KernelReport:
    around = [kernel for kernel in kernels if kernel.function.span.line <= line <= kernel.function.span.end_line]
    if not around:
        raise InputError(f"{path}:{line}: there is no kernel here")
    return next((k for k in reversed(around) if k.function.name_span.line <= line), around[0])


def choose(job: Job, target: str | None) -> Choice:
    workspace = Workspace()
    workspace.unsaved.update(job.unsaved)
    request = Request(job.kernel, job.arguments, target_named(target) if target else None)
    analysis = workspace.analyse(job.path, request._replace(specialisations=1, autotune_configs=0))
    errors = [found for found in analysis.report.findings if found.severity == "error"]
    if errors and not analysis.report.kernels:
        raise RunFailed(f"{errors[0].message} [{errors[0].rule}]", errors[0].span.path, errors[0].span.line)
    kernels = analysis.kernels_named(job.kernel)
    built = (kernel.compilations[0].facts for kernel in kernels)
    at_run_time = {variable.name for facts in built if facts for variable in free_variables(facts.kernel)}
    check_argument_names(Request(arguments=dict.fromkeys(job.arguments.keys() - at_run_time, "")), kernels)
    kernel, *later = selected_by_arguments(kernels) if job.line is None else [_at_line(kernels, job.path, job.line)]
    function, compilation = kernel.function, kernel.compilations[0]
    specialisation, given = compilation.specialisation, compilation.specialisation.arguments
    broken_lines = (found for found in errors if found.rule == "syntax-error")
    return Choice(
        compilation._replace(findings=(*compilation.findings, *broken_lines)),
        call_of(SourceFile(analysis.path, analysis.text), function, specialisation, job.arguments)._replace(
            roots=tuple(analysis.settings.src)
        ),
        Report(
            os.path.abspath(job.path),
            function.name,
            function.name_span.line,
            specialisation.target.name,
            arguments={n: {"value": a.value, "source": a.source} for n, a in given.items() if a.source != "symbolic"},
            later_kernels=tuple(each.function.name_span.line for each in later),
        ),
    )
