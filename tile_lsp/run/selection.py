"""Which of a file's kernels a command is about."""

from tile_compiler.driver import KernelReport
from tile_lsp.workspace.files import InputError


def selected_by_arguments(kernels: list[KernelReport]) -> list[KernelReport]:
    """Leaves out what a factory defines but, for these arguments, does not return."""
    returned = [kernel for kernel in kernels if kernel.compilations[0].specialisation.returned]
    served = {kernel.function.name for kernel in returned}
    return [kernel for kernel in kernels if kernel in returned or kernel.function.name not in served]


def at_line(kernels: list[KernelReport], path: str, line: int) -> KernelReport:
    around = [kernel for kernel in kernels if kernel.function.span.line <= line <= kernel.function.span.end_line]
    if not around:
        raise InputError(f"{path}:{line}: there is no kernel here")
    return next((k for k in reversed(around) if k.function.name_span.line <= line), around[0])
