"""The user's own editor settings. A project's settings are in its pyproject.toml, and never name a program."""

import dataclasses
import shlex
from typing import Any

import cattrs

from tile_lsp.run.job import DeviceChoice, Engine
from tile_lsp.workspace.files import InputError

SECTION = "tileLint"


@dataclasses.dataclass(frozen=True)
class EditorSettings:
    trusted: bool = True
    """False forbids running anything."""
    views: bool = False
    """The client is our extension, which shows status, generated code and run results itself."""
    engine: Engine = "tile-lint"
    device: DeviceChoice = "auto"
    launcher: str = ""
    python: str = ""

    def updated(self, given: Any) -> "EditorSettings":
        """Keys that are not given keep their values."""
        current = dataclasses.asdict(self)
        for key, value in given.items() if isinstance(given, dict) else ():
            if key in current and type(value) is not type(current[key]):
                raise InputError(f"the editor setting `{key}` must be a {type(current[key]).__name__}")
            current[key] = value
        try:
            return cattrs.structure(current, EditorSettings)
        except cattrs.BaseValidationError:
            choices = "`engine` must be tile-lint or tilelang, and `device` auto, cuda or cpu"
            raise InputError(f"the editor setting {choices}") from None

    def launcher_words(self) -> tuple[str, ...]:
        try:
            return tuple(shlex.split(self.launcher))
        except ValueError as error:
            raise InputError(f"the editor setting `launcher` is not a command: {error}") from None
