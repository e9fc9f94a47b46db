"""Writing to a terminal: colour, progress, and keeping the user's text from steering it."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO, TypeVar

T = TypeVar("T")

# Control characters other than tab and newline, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_STYLES = {"error": "1;31", "warning": "1;33", "hint": "1;36", "margin": "1;34", "bold": "1", "help": "1;32"}
_PROGRESS_AFTER_SECONDS = 0.5
_BAR_WIDTH = 30


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def shown_path(path: str) -> str:
    here = os.path.join(os.getcwd(), "")
    return path.removeprefix(here)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Painter:
    def __init__(self, stream: TextIO) -> None:
        self._colour = _is_terminal(stream) and not os.environ.get("NO_COLOR")

    def __call__(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m" if self._colour else printable(text)


def complain(message: str) -> None:
    print(f"{Painter(sys.stderr)('error', 'error:')} {printable(shown_path(message))}", file=sys.stderr)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(printable("  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def with_progress(results: Iterable[T], total: int) -> Iterator[T]:
    """Shows a bar on a terminal once the run has turned out to be long."""
    show_from = time.monotonic() + _PROGRESS_AFTER_SECONDS
    shown = False
    try:
        for done, result in enumerate(results, 1):
            if time.monotonic() > show_from and _is_terminal(sys.stderr):
                bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH)
                print(f"\r[{bar}] {done}/{total} files", end="", file=sys.stderr, flush=True)
                shown = True
            yield result
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
