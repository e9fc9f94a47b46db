"""What the worker tells the server. It is all plain data, and crosses as JSON."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeVar

from tile_compiler.findings import Edit, Fix, Related, Severity
from tile_compiler.source import Span

State = Literal["ok", "errors", "partial", "skipped"]

OUR_BUG = "This is a bug in tile-lint, not in your code. The server's log has the details."


class Problem(NamedTuple):
    code: str
    """A rule's name, or what kept us from checking."""
    severity: Severity
    span: Span
    message: str
    related: tuple[Related, ...] = ()
    fix: Fix | None = None


class KernelSummary(NamedTuple):
    name: str
    """Of the outermost function, the one that users call."""
    label: str
    """Tells apart the kernels of one factory."""
    name_span: Span
    span: Span
    """The lines that belong to this kernel. Kernels of one factory share out its lines."""
    target: str
    state: State
    reason: str | None
    arguments: tuple[str, ...]
    pin: Edit | None
    """Writes the arguments that no `# <typecheck>` comment gives yet."""


class Checked(NamedTuple):
    problems: tuple[Problem, ...] = ()
    kernels: tuple[KernelSummary, ...] = ()
    pages: tuple[tuple[str, str], ...] = ()
    """The manual page of each rule among the problems."""
    dependencies: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()
    """Of our own crashes."""
    complete: bool = True
    """False after a quick pass, which leaves out further specialisations, and kernels that were not edited."""


class Hint(NamedTuple):
    after: Span
    label: str


class Symbol(NamedTuple):
    name: str
    detail: str
    span: Span


class Listing(NamedTuple):
    """A kernel's generated code."""

    language: str = "cuda-cpp"
    """As editors name it."""
    lines: tuple[str, ...] = ()
    sources: tuple[tuple[int, ...], ...] = ()
    """For each line, the lines of the kernel's file that it came from, the statement's own first."""
    problem: str | None = None
    """Why there is no code."""


class _Spanning(Protocol):
    @property
    def span(self) -> Span: ...


K = TypeVar("K", bound=_Spanning)


def nearest_kernel(kernels: Sequence[K], line: int) -> K | None:
    """The kernel that holds the line, else the last one above it, else the first."""
    above = [kernel for kernel in kernels if kernel.span.line <= line]
    return above[-1] if above else next(iter(kernels), None)
