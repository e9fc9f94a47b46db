"""What to run, and how."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

DEFAULT_TIMEOUT = 60.0

Engine = Literal["tile-lint", "tilelang"]
DeviceChoice = Literal["auto", "cuda", "cpu"]


class Job(NamedTuple):
    path: str
    kernel: str | None = None
    """The outermost function's name. By default, the file's first kernel."""
    line: int | None = None
    """Of the kernel's own `def`, for a factory that holds several."""
    arguments: Mapping[str, str] = MappingProxyType({})
    target: str | None = None
    unsaved: Mapping[str, str] = MappingProxyType({})
    """Texts by absolute path, which win over the disk."""
    engine: Engine = "tile-lint"
    device: DeviceChoice = "auto"
    inputs: str | None = None
    save: str | None = None
    reference: str | None = None
    """A function of the file to compare with. Running it executes the user's code."""
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT
    """Seconds that the kernel may run for, on the device or on the interpreter."""
