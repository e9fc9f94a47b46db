"""Which TileLang releases a project's kernels are written for."""

import glob
import os
import re
import sys
from functools import cache
from itertools import chain

from tile_compiler.releases import KNOWN, LATEST, Release
from tile_lsp.workspace.modules import ancestors, text_at

_REQUIREMENT = re.compile(r"\s*tilelang\s*(?:\[[^\]]*\])?\s*(?:([<>=!~][^;#]*)|$|[;#])", re.IGNORECASE)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_NOT_REQUIREMENTS = re.compile(r"^\s*(?:#.*|name\s*=.*|keywords\s*=\s*\[[^\]]*)", re.M)


def parse_release(text: str) -> Release | None:
    version = re.match(r"(\d{1,4})\.(\d{1,4})\.(\d{1,4})", text)
    return tuple(map(int, version.groups())) if version else None


@cache
def installed_release() -> Release | None:
    """From the name of the metadata folder, since importing `importlib.metadata` would cost a tenth of a check."""
    for folder in filter(None, sys.path):
        for name in glob.glob("tilelang-*.dist-info", root_dir=folder):
            return parse_release(name.removeprefix("tilelang-"))
    return None


def _requirement_files(folder: str) -> list[str]:
    listed = (glob.glob(pattern, root_dir=folder) for pattern in ("requirements?*.txt", "requirements/*.txt"))
    return [os.path.join(folder, name) for name in (*_PROJECT_FILES, *sorted(chain(*listed)))]


def _requirements(path: str) -> list[str]:
    """The version specifiers on tilelang in a file: whole lines, or in Python and TOML whole strings."""
    text = _NOT_REQUIREMENTS.sub("", text_at(path) or "")
    parts = re.findall(r"""["']([^"'\n]*)""", text) if path.endswith((".py", ".toml")) else text.splitlines()
    return [match[1] or "" for part in parts if (match := _REQUIREMENT.match(part))]


def oldest_admitted(directory: str) -> tuple[Release, tuple[str, ...]]:
    """The oldest release that the repository's nearest requirement on tilelang admits, and the files consulted."""
    consulted: list[str] = []
    for folder in ancestors(directory):
        consulted += (paths := _requirement_files(folder))
        wanted = [specifier for path in paths for specifier in _requirements(path)]
        if wanted or os.path.exists(os.path.join(folder, ".git")):
            break
    # A bare `tilelang` beside a versioned one, such as an extra's, does not loosen it.
    return _oldest([*filter(None, wanted)] or wanted), tuple(consulted)


def _oldest(wanted: list[str]) -> Release:
    if not wanted:
        return LATEST
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        specifiers = [SpecifierSet(re.sub(r"\.post\d+", "", text)) for text in wanted]
    except InvalidSpecifier:
        return LATEST
    return next((r for r in KNOWN if any(".".join(map(str, r)) in admits for admits in specifiers)), LATEST)
