"""Whether a correction is sure enough to apply unasked."""

_LEAST_LIKENESS = 0.8


def is_slip(written: str, meant: str) -> bool:
    """A letter or two apart, as opposed to merely the nearest name that there is."""
    from difflib import SequenceMatcher  # Most runs have nothing to correct.

    return SequenceMatcher(None, written.lower(), meant.lower()).ratio() >= _LEAST_LIKENESS
