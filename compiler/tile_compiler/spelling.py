"""Suggestions for misspelt names."""

from collections.abc import Iterable

_LEAST_LIKENESS = 0.8


def nearest(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches  # Most runs have nothing to correct.

    known = list(known)
    same_letters = [other for other in known if other.lower() == name.lower()]
    return next(iter(same_letters or get_close_matches(name, known, n=1)), None)


def is_slip(written: str, meant: str) -> bool:
    """A letter or two apart, and so sure enough to correct unasked, as opposed to merely the nearest name."""
    from difflib import SequenceMatcher

    return SequenceMatcher(None, written.lower(), meant.lower()).ratio() >= _LEAST_LIKENESS


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    match = nearest(name, known)
    return f" Did you mean `{match}`?" if match else ""
