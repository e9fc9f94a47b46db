"""Gives a line to the refusals of code that sees only expressions."""

from tile_compiler.findings import Refusal
from tile_compiler.source import Origin


class Placed:
    """A `Refusal` that leaves the `with` block without an origin gets this one."""

    __slots__ = ("origin",)

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Refusal) and error.origin is None:
            error.origin = self.origin
