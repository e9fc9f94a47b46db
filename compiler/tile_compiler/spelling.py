"""Suggestions for misspelt names."""

from collections.abc import Iterable


def nearest(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches  # Most runs have nothing to correct.

    return next(iter(get_close_matches(name, list(known), n=1)), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    match = nearest(name, known)
    return f" Did you mean `{match}`?" if match else ""
