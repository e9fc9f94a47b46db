"""The ways in which evaluation stops early."""

from tile_compiler.evaluate.taint import Taint
from tile_compiler.source import Origin


class PythonError(Exception):
    """An operation that Python would refuse, such as a division by zero. It may also be a gap in our model."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Raised(Exception):
    """The user's code raised, or one of its assertions failed."""

    def __init__(self, kind: str, reason: str, origin: Origin, taint: Taint, condition: str) -> None:
        super().__init__(reason)
        self.kind = kind
        self.origin = origin
        self.taint = taint
        self.condition = condition
        """The source of the test that led to it. Its literals suggest better samples."""


class NeedsValue(Exception):
    """Symbolic arguments reached a place where Python needs numbers. Evaluation starts again with samples."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.names = names


class Exhausted(Exception):
    """A budget of steps or depth has run out."""

    def __init__(self, reason: str, origin: Origin) -> None:
        super().__init__(reason)
        self.origin = origin


class Settled(Exception):
    """Host code has made the one call that was asked for. What it does next does not matter."""


class ProbeFinished(Exception):
    """An eager kernel's declarations have been read, to match its `T.const` names with the tensors it is given."""
