"""What the server keeps of a check: the findings, and a line about each kernel."""

from tile_compiler.findings import Edit
from tile_compiler.rules import rule
from tile_compiler.source import Span
from tile_lsp.server.answers import OUR_BUG, Checked, KernelSummary, Problem, State
from tile_lsp.server.worker.analysed import AnalysedFile, PlacedKernel


def summarise(file: AnalysedFile, complete: bool) -> Checked:
    report, settings = file.analysis.report, file.analysis.settings
    excluded = settings.matches(settings.exclude, file.path)
    findings = [found for found in report.findings if found.span.path == file.path and not excluded]
    problems = [Problem(f.rule, f.severity, f.span, f.message, f.related, f.fix) for f in findings]
    for crash in report.crashes:
        message = f"`{crash.kernel}` could not be checked in full. {OUR_BUG}"
        problems.append(Problem("internal-error", "warning", crash.span, message))
    return Checked(
        problems=tuple(problems),
        kernels=tuple(summary_of(file, kernel) for kernel in file.kernels),
        pages=tuple((name, rule(name).page) for name in sorted({found.rule for found in findings})),
        dependencies=tuple(file.analysis.dependencies),
        traces=tuple(crash.trace for crash in report.crashes),
        complete=complete,
    )


def unusable(path: str, message: str) -> Checked:
    """For a file that is past a limit, or whose settings are wrong."""
    return Checked((Problem("not-checked", "error", Span(path, 1, 1, 2, 1), message),))


def summary_of(file: AnalysedFile, kernel: PlacedKernel) -> KernelSummary:
    function, target = kernel.report.function, kernel.previewed.specialisation.target
    state, reason = _state(file, kernel)
    arguments, pin = tuple(kernel.previewed.specialisation.arguments), _pin(file, kernel)
    return KernelSummary(
        function.name, kernel.label, function.name_span, kernel.span, target.name, state, reason, arguments, pin
    )


def _state(file: AnalysedFile, kernel: PlacedKernel) -> tuple[State, str | None]:
    within = (f for f in file.analysis.report.findings if kernel.span.contains(f.span.line, f.span.column))
    error = next((f for f in (*within, *kernel.previewed.findings) if f.severity == "error"), None)
    if error:
        return "errors", f"line {error.span.line}: {error.rule}"
    if kernel.report.understood:
        return "ok", None
    obstacles = (each.specialisation.obstacle for each in kernel.report.compilations)
    reason = next((str(obstacle) for obstacle in obstacles if obstacle), None)
    return "partial" if kernel.previewed.facts else "skipped", reason


def _pin(file: AnalysedFile, kernel: PlacedKernel) -> Edit | None:
    function, arguments = kernel.report.function, kernel.previewed.specialisation.arguments
    loose = {name: given.value for name, given in arguments.items() if given.source not in ("typecheck", "symbolic")}
    if not loose:
        return None
    pairs = ", ".join(f"{name}={value}" for name, value in loose.items())
    for given in arguments.values():
        if given.source == "typecheck" and given.span and given.span.path == file.path:
            line = file.line(given.span.line)
            # At the front, since the comment may end in a comment of its own.
            column = line.index("<typecheck>") + len("<typecheck>") + 1
            return Edit(Span(file.path, given.span.line, column, given.span.line, column), f" {pairs},")
    # Without `kernel=`, the comment would also give its values to the file's other kernels.
    others = file.request.kernel or any(other.report.function.name != function.name for other in file.kernels)
    top = function.span.line
    indent = file.line(top)[: function.span.column - 1].removesuffix("@")
    comment = f"{indent}# <typecheck> {f'kernel={function.name}, ' if others else ''}{pairs}\n"
    return Edit(Span(file.path, top, 1, top, 1), comment)
