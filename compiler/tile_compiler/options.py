"""What the compiler is told from outside."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

from tile_compiler.releases import LATEST, Release
from tile_compiler.targets import Target

MAX_SPECIALISATIONS = 8
MAX_AUTOTUNE_CONFIGS = 16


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
    specialisations: int = MAX_SPECIALISATIONS
    """The most sets of arguments to check for one kernel function."""
    autotune_configs: int = MAX_AUTOTUNE_CONFIGS
    """The most autotune configs to check; 0 takes only the one that is previewed."""
    always_tune: bool = False
    """Check the autotune configs even where a call passes the tuned parameters. Its other arguments stay."""
    checkpoint: Callable[[], None] = lambda: None
    """Called between steps. An editor raises a `BaseException` from it to drop work on stale text."""
