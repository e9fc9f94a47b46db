"""Finds the Python files under the paths that the user names."""

import os
from collections.abc import Callable, Iterable, Iterator

from tile_lsp.workspace.modules import ancestors, text_at
from tile_lsp.workspace.settings import Settings

_NEVER_OURS = {".git", ".hg", ".svn", ".tox", ".nox", ".eggs", "__pycache__", "node_modules", "site-packages"}

Ignores = tuple[tuple[str, tuple[str, ...]], ...]
"""Each ignore file in force as its folder and its patterns, nearest first."""


def python_files(paths: Iterable[str], settings_for: Callable[[str], Settings], force_exclude: bool) -> list[str]:
    """Absolute paths, each once. A file that is named outright is checked even if excluded, unless forced."""
    found: list[str] = []
    for path in map(os.path.abspath, paths):
        if force_exclude and _excluded(path, settings_for):
            continue
        found += _walk(path, _inherited_ignores(path), settings_for) if os.path.isdir(path) else [path]
    return list(dict.fromkeys(found))


def _excluded(path: str, settings_for: Callable[[str], Settings]) -> bool:
    settings = settings_for(os.path.dirname(path))
    return settings.matches(settings.exclude, path)


def _ignore_file(folder: str, name: str = ".gitignore") -> Ignores:
    text = text_at(os.path.join(folder, name))
    return ((folder, tuple(text.splitlines())),) if text else ()


def _inherited_ignores(directory: str) -> Ignores:
    ignores: Ignores = ()
    for folder in ancestors(directory):
        if folder != directory:
            ignores += _ignore_file(folder)
        if os.path.exists(os.path.join(folder, ".git")):
            inherited = ignores + _ignore_file(folder, os.path.join(".git", "info", "exclude"))
            # Naming an ignored folder asks for what is in it.
            return () if _ignored(directory, inherited) else inherited
    return ()


def _ignored(path: str, ignores: Ignores) -> bool:
    if not ignores:
        return False
    from tile_lsp.workspace.patterns import matches

    verdicts = (matches(patterns, folder, path) for folder, patterns in ignores)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in ("pyvenv.cfg", "conda-meta"))


def _walk(directory: str, inherited: Ignores, settings_for: Callable[[str], Settings]) -> Iterator[str]:
    ignores = _ignore_file(directory) + inherited
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError:
        yield directory  # Reading it gives the user the reason.
        return
    for entry in entries:
        # Links to folders are not followed, so that a loop of them cannot trap the walk.
        is_folder = entry.is_dir(follow_symlinks=False)
        wanted = (
            entry.name not in _NEVER_OURS and not _is_environment(entry.path)
            if is_folder
            else entry.name.endswith(".py")
        )
        if wanted and not _ignored(entry.path, ignores) and not _excluded(entry.path, settings_for):
            yield from _walk(entry.path, ignores, settings_for) if is_folder else [entry.path]
