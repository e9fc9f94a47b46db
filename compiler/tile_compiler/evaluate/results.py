"""What evaluating a file gives."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tile_compiler.findings import Finding, Refusal
from tile_compiler.ir.kernel import Kernel
from tile_compiler.source import Span
from tile_compiler.targets import Target

Source = Literal["--arg", "typecheck", "settings", "call", "autotune", "default", "sample", "symbolic"]


class Argument(NamedTuple):
    value: str
    """As Python text that a `# <typecheck>` comment would accept."""
    source: Source
    span: Span | None = None


class Specialisation(NamedTuple):
    kernel: Kernel | None
    """None if evaluation never got as far as a launch."""
    arguments: Mapping[str, Argument]
    target: Target
    findings: tuple[Finding, ...] = ()
    obstacle: Refusal | None = None
    """The first thing that was not understood."""
    config: Mapping[str, str] | None = None
    """The autotune config, if this is one of several."""
    crash: str | None = None
    """The traceback, if our own code failed on it."""
    configs_total: int = 0
    """How many configs the autotuner has, checked or not."""
    returned: bool = True
    """False if the factory returns other kernels for the arguments that were given or found, and never this one."""


class KernelFunction(NamedTuple):
    """A `prim_func` or eager jit function that reaches a `T.Kernel`."""

    name: str
    """Of the outermost function, the one that users call."""
    name_span: Span
    """The kernel function's own name in its `def`."""
    span: Span
    """The whole outermost function, from its first decorator."""
    specialisations: tuple[Specialisation, ...]
    """Never empty; the one to preview and run comes first."""


class FileEvaluation(NamedTuple):
    kernels: tuple[KernelFunction, ...]
    findings: tuple[Finding, ...] = ()
    """Those that belong to no specialisation, such as syntax errors."""
    comments: tuple[tuple[Span, str], ...] = ()
