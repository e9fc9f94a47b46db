"""Finds the project's own modules for the compiler, and notes every place that it looked."""

import os
from collections.abc import Iterator, Mapping, Sequence

from tile_compiler.options import SourceFile
from tile_lsp.workspace.files import InputError, read


def text_at(path: str) -> str | None:
    """A module's text; empty for a directory, and None if there is nothing usable."""
    try:
        return "" if os.path.isdir(path) else read(path).text
    except InputError:
        return None


def ancestors(directory: str) -> Iterator[str]:
    """The directory itself, then each one above it."""
    yield directory
    while (parent := os.path.dirname(directory)) != directory:
        yield (directory := parent)


class ModuleLoader:
    def __init__(self, roots: Sequence[str], unsaved: Mapping[str, str]) -> None:
        self._roots = roots
        self._unsaved = unsaved
        self.probed: dict[str, str | None] = {}
        """What was at each path. The absent ones matter too: a new file there would change the result."""

    def _probe(self, path: str) -> str | None:
        if path not in self.probed:
            self.probed[path] = self._unsaved[path] if path in self._unsaved else text_at(path)
        return self.probed[path]

    def find(self, module: str, level: int, importer: str) -> SourceFile | None:
        parts = module.split(".") if module else []
        if not all(part.isidentifier() for part in parts):
            return None
        bases = [os.path.join(root, *parts) for root in self._search_path(parts, level, os.path.dirname(importer))]
        for base in bases:
            for path in (os.path.join(base, "__init__.py"), *([base + ".py"] if parts else [])):
                if (text := self._probe(path)) is not None:
                    return SourceFile(path, text)
        # As in Python, a bare directory counts only when nothing else on the path matches.
        package = next((base for base in bases if self._probe(base) == ""), None)
        return SourceFile(os.path.join(package, "__init__.py"), "") if package else None

    def _search_path(self, parts: Sequence[str], level: int, directory: str) -> list[str]:
        above = list(ancestors(directory))
        if level:
            return above[level - 1 : level]
        # A script sees its siblings first. Inside a package, they are the last resort.
        in_package = self._probe(os.path.join(directory, "__init__.py")) is not None
        enclosing = [os.path.dirname(folder) for folder in above if parts and os.path.basename(folder) == parts[0]]
        roots = [*self._roots, *enclosing]
        return list(dict.fromkeys([*roots, directory] if in_package else [directory, *roots]))
