"""The TileLang releases whose names and keywords we know."""

Release = tuple[int, ...]

KNOWN: tuple[Release, ...] = tuple((0, 1, patch) for patch in range(6, 17))
LATEST = KNOWN[-1]
