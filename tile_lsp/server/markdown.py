"""Markdown in which the user's text stays text."""

import re

_TICKS = re.compile(r"`+")
_SPECIAL = re.compile(r"[\\`*_\[\]<>&~|$!#@]|:(?=//)|(?<=www)\.")


def _longest_ticks(text: str) -> int:
    return max(map(len, _TICKS.findall(text)), default=0)


def code(text: str) -> str:
    text = " ".join(text.split())
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"`{text}`" if ticks == "`" else f"{ticks} {text} {ticks}"


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(message: str) -> str:
    """One of our messages, which has code in backticks and may quote the user anywhere."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", " ".join(message.split()))
    return "".join(code(part) if n % 2 else _SPECIAL.sub(r"\\\g<0>", part) for n, part in enumerate(parts))


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def sections(*parts: str | None) -> str:
    return "\n\n---\n\n".join(filter(None, parts))
