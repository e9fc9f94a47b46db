"""Remembers each file's outcome between runs.

An entry holds for one text, one set of settings and options, one build of tile-lint, and the modules that the
file's imports found or failed to find. Anything wrong with an entry or its folder makes it a miss. The folder
is the user's, not the repository's, so that no checkout can ship a forged verdict.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from typing import Any

import tile_compiler
import tile_lsp
from tile_compiler.findings import Edit, Finding, Fix, Related
from tile_compiler.source import Span
from tile_lsp.workspace.analysis import Request
from tile_lsp.workspace.files import replace_atomically
from tile_lsp.workspace.modules import text_at
from tile_lsp.workspace.outcome import Outcome
from tile_lsp.workspace.settings import Settings


def _digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


@cache
def _build() -> str:
    """Installs from a git URL share a version number, so our own files' stamps count as well."""
    stamps = []
    for package in (tile_compiler, tile_lsp):
        for folder, inner, names in os.walk(package.__path__[0]):
            inner[:] = [name for name in inner if name != "__pycache__"]
            statuses = (os.stat(os.path.join(folder, name)) for name in names)
            stamps += [(status.st_mtime_ns, status.st_size) for status in statuses]
    return _digest(repr((tile_lsp.__version__, sorted(stamps))))


def default_folder() -> str:
    if folder := os.environ.get("TILE_LINT_CACHE_DIR"):
        return folder
    from platformdirs import user_cache_dir

    return user_cache_dir("tile-lint")


class Cache:
    def __init__(self, folder: str, request: Request) -> None:
        self._folder = folder
        self._request = repr(request)
        self._modules: dict[str, str | None] = {}

    def _entry(self, path: str) -> str:
        return os.path.join(self._folder, _digest(path + self._request))

    def _key(self, text: str, settings: Settings) -> str:
        return _digest(_build() + repr(settings) + text)

    def _module(self, path: str) -> str | None:
        if path not in self._modules:
            text = text_at(path)
            self._modules[path] = text and _digest(text)
        return self._modules[path]

    def get(self, path: str, text: str, settings: Settings) -> Outcome | None:
        with suppress(OSError, ValueError), open(self._entry(path), encoding="ascii") as file:
            checksum, _, body = file.read().partition("\n")
            if checksum == _digest(self._key(text, settings) + body):
                modules, findings, kernels, partial, obstacles, arguments = json.loads(body)
                if all(self._module(module) == digest for module, digest in modules.items()):
                    found = tuple(map(_finding, findings))
                    return Outcome(path, found, kernels, partial, (), tuple(obstacles), tuple(arguments))
        return None

    def put(self, outcome: Outcome, text: str, settings: Settings, dependencies: Mapping[str, str | None]) -> None:
        if outcome.failures:
            return
        modules = {path: found and _digest(found) for path, found in dependencies.items()}
        fields = [modules, outcome.findings, outcome.kernels, outcome.partial, outcome.obstacles, outcome.arguments]
        body = json.dumps(fields, default=sorted)
        with suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
            checksum = _digest(self._key(text, settings) + body)
            replace_atomically(self._entry(outcome.path), f"{checksum}\n{body}".encode("ascii"))


def _finding(fields: list[Any]) -> Finding:
    plain = Finding(*fields)
    title, edits, safe = plain.fix or ("", (), False)
    return plain._replace(
        span=Span(*plain.span),
        related=tuple(Related(Span(*span), message) for span, message in plain.related),
        fix=plain.fix and Fix(title, tuple(Edit(Span(*span), text) for span, text in edits), safe),
        sampled=frozenset(plain.sampled),
        calls=tuple(Span(*span) for span in plain.calls),
    )
