"""How a kernel is timed, whichever compiler made it. It also runs in the user's interpreter: no imports of ours."""

from collections.abc import Callable
from typing import Any

FLUSH_BYTES = 256 << 20
"""Writing this much empties the L2 cache, and keeps the GPU busy while the next launch is being queued."""

_WARM_UP_MS = 25
_MEASURE_MS = 40
_LEAST_LAUNCHES = 3
_MOST_LAUNCHES = 200


def time_launches(
    prepare: Callable[[], object],
    launch: Callable[[], object],
    mark: Callable[[], Any],
    elapsed: Callable[[Any, Any], float],
) -> list[float]:
    """Milliseconds of each launch, in rising order. `mark` records an event; `elapsed` waits for the later one."""

    def once() -> tuple[Any, Any]:
        prepare()
        start = mark()
        launch()
        return start, mark()

    prepare()
    before, (_, after) = mark(), once()
    whole = max(elapsed(before, after), 1e-3)
    # An idle GPU takes some milliseconds to raise its clock.
    for _ in range(min(_MOST_LAUNCHES, int(_WARM_UP_MS / whole))):
        prepare()
        launch()
    pairs = [once() for _ in range(min(_MOST_LAUNCHES, max(_LEAST_LAUNCHES, int(_MEASURE_MS / whole))))]
    return sorted(elapsed(*pair) for pair in pairs)
