"""Which TileLang releases a project's kernels are written for."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from tile_compiler.releases import KNOWN, LATEST, Release
from tile_lsp.workspace.modules import text_at

_REQUIREMENT = re.compile(r"\s*tilelang\s*(?:\[[^\]]*\])?\s*(?:([<>=!~][^;#]*)|$|[;#])", re.IGNORECASE)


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


def requirements_file(root: str) -> str:
    return os.path.join(root, "requirements.txt")


def _requirements(pyproject: Mapping[str, Any], root: str) -> Iterator[str]:
    pending = [pyproject.get("project"), pyproject.get("dependency-groups")]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [inner for key, inner in value.items() if key not in ("keywords", "name")]
        elif isinstance(value, list):
            yield from (item for item in value if isinstance(item, str))
    yield from (text_at(requirements_file(root)) or "").splitlines()


def oldest_admitted(pyproject: Mapping[str, Any], root: str) -> Release:
    """The oldest release that the project's requirement on tilelang admits."""
    wanted = [match[1] or "" for line in _requirements(pyproject, root) if (match := _REQUIREMENT.match(line))]
    if not wanted:
        return LATEST
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        specifiers = [SpecifierSet(re.sub(r"\.post\d+", "", text)) for text in wanted]
    except InvalidSpecifier:
        return LATEST
    return next((r for r in KNOWN if any(".".join(map(str, r)) in admits for admits in specifiers)), LATEST)
