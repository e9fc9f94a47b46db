"""What the compiler is told from outside."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from tile_compiler.releases import LATEST, Release
from tile_compiler.targets import Target


class SourceFile(NamedTuple):
    path: str
    text: str


class Loader(Protocol):
    def find(self, module: str, level: int, importer: str) -> SourceFile | None:
        """The project's own module for an import in the file `importer`; `level` counts leading dots.

        A package gives its `__init__.py`, with empty text if it has none.
        """


class Options(NamedTuple):
    kernel: str | None = None
    """Only this kernel, by its outermost function's name."""
    arguments: Mapping[str, str] = MappingProxyType({})
    """`--arg`, as Python expressions. Stronger than anything in the file."""
    target: Target | None = None
    """`--target`. Stronger than anything in the file."""
    project_arguments: Mapping[str, str] = MappingProxyType({})
    """From the settings. Weaker than a `# <typecheck>` comment, stronger than calls."""
    project_target: Target | None = None
    release: Release = LATEST
    oldest_release: Release = LATEST
    """Names and keywords that any release from this one to `release` has are allowed."""
