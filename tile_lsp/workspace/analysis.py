"""Analyses a file under its project's settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from tile_compiler.findings import Severity
from tile_compiler.options import MAX_AUTOTUNE_CONFIGS, MAX_SPECIALISATIONS, Options, SourceFile
from tile_compiler.rules import rule, rule_names
from tile_compiler.spelling import did_you_mean
from tile_compiler.targets import Target
from tile_lsp.workspace.files import InputError, check_size, read
from tile_lsp.workspace.modules import ModuleLoader
from tile_lsp.workspace.settings import Settings, load_settings

if TYPE_CHECKING:
    from tile_compiler.driver import FileReport, KernelReport, Memory


class Request(NamedTuple):
    """What the command line or the editor asks for, over and above the settings."""

    kernel: str | None = None
    arguments: Mapping[str, str] = MappingProxyType({})
    target: Target | None = None
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    hints: bool = False
    """Run the rules whose severity is hint, even those that are not selected by name."""
    specialisations: int = MAX_SPECIALISATIONS
    autotune_configs: int = MAX_AUTOTUNE_CONFIGS
    always_tune: bool = False


class Analysis(NamedTuple):
    path: str
    text: str
    report: FileReport
    dependencies: Mapping[str, str | None]
    """Every path that module lookup tried, with what it found there."""
    settings: Settings

    def kernels_named(self, name: str | None) -> list[KernelReport]:
        """All the file's kernels, or those with this name. There is at least one."""
        found = [kernel for kernel in self.report.kernels if name in (None, kernel.function.name)]
        if not found:
            raise InputError(f"{self.path}: no TileLang kernel {f'named `{name}` ' if name else ''}was found")
        return found


class Workspace:
    """Methods raise `InputError` for a file or settings that cannot be used."""

    def __init__(self, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._checkpoint = checkpoint
        self.unsaved: dict[str, str] = {}
        """An editor's texts by absolute path, which win over the disk."""
        self._settings: dict[str, Settings] = {}

    def settings_for(self, directory: str) -> Settings:
        if directory not in self._settings:
            self._settings[directory] = load_settings(directory)
        return self._settings[directory]

    def forget_settings(self) -> None:
        """To be called when one of `Settings.files` changes."""
        self._settings.clear()

    def analyse(self, path: str, request: Request, text: str | None = None, memory: Memory | None = None) -> Analysis:
        """Callers that may meet any Python file should ask `may_hold_kernels` first."""
        # Imported here so that cached results and files without kernels do not wait for the compiler.
        from tile_compiler.driver import check_file

        path = os.path.abspath(path)
        if text is None:
            text = self.unsaved[path] if path in self.unsaved else read(path).text
        check_size(path, text)
        settings = self.settings_for(os.path.dirname(path))
        options = Options(
            kernel=request.kernel,
            arguments=request.arguments,
            target=request.target,
            project_arguments=settings.arguments,
            project_target=settings.target,
            release=settings.release,
            oldest_release=settings.oldest_release,
            specialisations=request.specialisations,
            autotune_configs=request.autotune_configs,
            always_tune=request.always_tune,
            checkpoint=self._checkpoint,
        )
        loader = ModuleLoader(settings.src, self.unsaved)
        report = check_file(SourceFile(path, text), loader, options, selected_rules(settings, request, path), memory)
        return Analysis(path, text, report, loader.probed, settings)


def selected_rules(settings: Settings, request: Request, path: str) -> dict[str, Severity]:
    """As in Ruff, `--select` replaces both `select` and `ignore` of the settings."""
    named = settings.select if request.select is None else request.select
    ignored = {*request.ignore, *(settings.ignore if request.select is None else ())}
    for pattern, names in settings.per_file_ignores.items():
        if settings.matches([pattern], path):
            ignored.update(names)
    names = rule_names() if named is None else named
    levels = {name: settings.severity.get(name) or rule(name).severity for name in names if name not in ignored}
    return {name: level for name, level in levels.items() if level != "hint" or request.hints or named is not None}


def argument_names(kernels: Iterable[KernelReport]) -> set[str]:
    """Of the factories' arguments, and of the sizes and scalars that are given at launch."""
    names: set[str] = set()
    for each in (each for kernel in kernels for each in kernel.function.specialisations):
        names |= each.arguments.keys()
        for param in (*each.kernel.params, *each.kernel.outputs) if each.kernel else ():
            sizes = (*getattr(param, "shape", (param,)), *getattr(param, "strides", ()))
            names |= {var.name for size in sizes for var in size.vars}
    return names


def check_argument_names(request: Request, known: Collection[str]) -> None:
    """A misspelt `--arg` would otherwise be dropped without a word."""
    for name in request.arguments.keys() - known:
        raise InputError(f"no kernel has an argument or size `{name}`.{did_you_mean(name, known)}")
