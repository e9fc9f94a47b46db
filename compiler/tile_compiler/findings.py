"""What the compiler has to say: mistakes in a kernel, and its own limits."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tile_compiler.source import Origin, Span

Severity = Literal["error", "warning", "hint"]


class Edit(NamedTuple):
    """Replaces a range. New lines in `text` are "\\n"; whoever applies it uses the file's own line ends."""

    span: Span
    text: str


class Fix(NamedTuple):
    title: str
    edits: tuple[Edit, ...]
    safe: bool = False
    """It cannot change the meaning of a working kernel."""


class Related(NamedTuple):
    span: Span
    message: str


class Finding(NamedTuple):
    rule: str
    span: Span
    message: str
    """What is wrong in the user's names and numbers, and what to write instead. Code goes in backticks."""
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    sampled: frozenset[str] = frozenset()
    """Sampled arguments that the proof rests on."""
    calls: tuple[Span, ...] = ()
    severity: Severity = "error"
    """Set in `verdict.py` from the rule and `sampled`, never by a rule."""


def finding(
    rule: str,
    origin: Origin,
    message: str,
    *,
    related: Iterable[tuple[Origin, str]] = (),
    because: Iterable[Origin] = (),
    any_size: bool = False,
    fix: Fix | None = None,
) -> Finding:
    """A finding that rests on `origin`, the related places and the further evidence in `because`.

    `any_size` says that the proof uses no extent, index or dtype, so that only a sampled branch decision
    can weaken it. A wrong number of indices is such a mistake; an index past the extent is not.
    """
    related = tuple(related)
    sampled: frozenset[str] = frozenset()
    for evidence in (origin, *(place for place, _ in related), *because):
        sampled |= evidence.assumed if any_size else evidence.assumed | evidence.sampled
    places = tuple(Related(place.span, note) for place, note in related)
    return Finding(rule, origin.span, message, places, fix, sampled, origin.calls)


class Repair(NamedTuple):
    """A fix as an op can state it, knowing no ranges. The evaluator turns it into a `Fix`."""

    title: str
    text: str
    part: object = None
    """What `text` replaces, by default the mistake's own part. A parameter that the call lacks is added."""
    safe: bool = False


class Mistake(Exception):
    """Raised by an op or intrinsic, which only states the problem; the evaluator adds the place."""

    def __init__(
        self, rule: str, message: str, *, part: object = None, any_size: bool = False, repair: Repair | None = None
    ) -> None:
        super().__init__(message)
        self.rule = rule
        self.message = message
        self.part = part
        """A key of `Origin.parts`."""
        self.any_size = any_size
        self.repair = repair


class Refusal(Exception):
    """A construct that we cannot handle. It becomes the kernel's status, never the user's error."""

    def __init__(self, construct: str, origin: Origin | None = None) -> None:
        super().__init__(construct)
        self.construct = construct
        self.origin = origin

    def __str__(self) -> str:
        return f"line {self.origin.span.line}: {self.construct}" if self.origin else self.construct
