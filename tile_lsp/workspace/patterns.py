"""Path patterns in the syntax of `.gitignore`."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pathspec import GitIgnoreSpec


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    valid: list[Any] = []
    for pattern in patterns:
        with suppress(ValueError):  # Git, too, lets a malformed pattern match nothing.
            valid += GitIgnoreSpec.from_lines([pattern]).patterns
    return GitIgnoreSpec(valid)


def matches(patterns: tuple[str, ...], root: str, path: str) -> bool | None:
    """True if the path is matched, False if a `!` pattern takes it back, None if no pattern speaks of it."""
    relative = os.path.relpath(path, root) + ("/" if os.path.isdir(path) else "")
    return _compiled(patterns).check_file(relative).include
