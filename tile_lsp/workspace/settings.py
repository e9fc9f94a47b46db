"""`[tool.tile-lint]` in `pyproject.toml`. No setting can name a program to start."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, get_args

from tile_compiler.findings import Severity
from tile_compiler.releases import LATEST, Release
from tile_compiler.rules import rule_names
from tile_compiler.spelling import did_you_mean
from tile_compiler.targets import TARGETS, Target
from tile_lsp.workspace.files import InputError, read
from tile_lsp.workspace.modules import ancestors
from tile_lsp.workspace.release import installed_release, oldest_admitted, parse_release

KEYS = (
    "select",
    "ignore",
    "severity",
    "per-file-ignores",
    "exclude",
    "target",
    "src",
    "arguments",
    "tilelang-version",
)


class Settings(NamedTuple):
    root: str | None = None
    """The folder that paths and patterns are relative to."""
    files: tuple[str, ...] = ()
    """The files that were consulted, or would be if they existed."""
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    severity: Mapping[str, Severity] = MappingProxyType({})
    per_file_ignores: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    exclude: tuple[str, ...] = ()
    target: Target | None = None
    src: tuple[str, ...] = ()
    arguments: Mapping[str, str] = MappingProxyType({})
    release: Release = LATEST
    oldest_release: Release = LATEST

    def matches(self, patterns: Iterable[str], path: str) -> bool:
        """Patterns are written as in `.gitignore`."""
        if not patterns or not self.root:
            return False
        from tile_lsp.workspace.patterns import matches

        return matches(tuple(patterns), self.root, path) is True


def rules_named(names: Iterable[str]) -> tuple[str, ...]:
    """Expands `ALL`, and a prefix such as `ascend`."""
    found: list[str] = []
    for name in names:
        matching = [rule for rule in rule_names() if name in ("ALL", rule) or rule.startswith(f"{name}-")]
        if not matching:
            hint = did_you_mean(name, rule_names()) or " `tile-lint explain` lists the rules."
            raise InputError(f"there is no rule `{name}`.{hint}")
        found += matching
    return tuple(found)


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"there is no target `{name}`.{did_you_mean(name, TARGETS)} Targets: {', '.join(TARGETS)}.")
    return TARGETS[name]


def load_settings(directory: str) -> Settings:
    settings, release = _nearest_settings(directory)
    if release := release or installed_release():
        return settings._replace(release=release, oldest_release=release)
    oldest, consulted = oldest_admitted(directory)
    return settings._replace(oldest_release=oldest, files=(*settings.files, *consulted))


def _nearest_settings(directory: str) -> tuple[Settings, Release | None]:
    """From the nearest `pyproject.toml` that has our section, as Ruff does; else the nearest gives only the root."""
    consulted = []
    nearest = None
    for folder in ancestors(directory):
        consulted.append(path := os.path.join(folder, "pyproject.toml"))
        if not os.path.isfile(path):
            continue
        text = read(path).text
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            if "tile-lint" in text:
                raise InputError(f"{path}: {error}") from None
            continue
        nearest = nearest or folder
        tools = document.get("tool")
        if isinstance(tools, dict) and (section := tools.get("tile-lint")) is not None:
            try:
                return _settings(section, folder, consulted)
            except InputError as error:
                raise InputError(f"{path}: in [tool.tile-lint], {error}") from None
    return _settings({}, nearest, consulted) if nearest else (Settings(files=tuple(consulted)), None)


def _strings(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"`{key}` must be a list of strings")
    return tuple(value)


def _table(key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"`{key}` must be a table")
    return value


def _settings(value: object, root: str, consulted: list[str]) -> tuple[Settings, Release | None]:
    section = _table("tool.tile-lint", value)
    for key in section.keys() - KEYS:
        raise InputError(f"there is no setting `{key}`.{did_you_mean(key, KEYS) or ' Settings: ' + ', '.join(KEYS)}")

    severity: dict[str, Severity] = {}
    for name, level in _table("severity", section.get("severity", {})).items():
        if level not in get_args(Severity):
            raise InputError(f'the severity of `{name}` must be "error", "warning" or "hint"')
        severity |= dict.fromkeys(rules_named([name]), level)

    release = None
    if "tilelang-version" in section and not (release := parse_release(str(section["tilelang-version"]))):
        raise InputError('`tilelang-version` must be a release, such as "0.1.12"')

    ignores = _table("per-file-ignores", section.get("per-file-ignores", {}))
    roots = _strings("src", section.get("src", [".", "src"]))
    settings = Settings(
        root=root,
        files=tuple(consulted),
        select=rules_named(_strings("select", section["select"])) if "select" in section else None,
        ignore=rules_named(_strings("ignore", section.get("ignore", []))),
        severity=severity,
        per_file_ignores={pattern: rules_named(_strings(pattern, names)) for pattern, names in ignores.items()},
        exclude=_strings("exclude", section.get("exclude", [])),
        target=target_named(str(section["target"])) if "target" in section else None,
        src=tuple(os.path.normpath(os.path.join(root, folder)) for folder in roots),
        arguments={name: repr(given) for name, given in _table("arguments", section.get("arguments", {})).items()},
    )
    return settings, release
