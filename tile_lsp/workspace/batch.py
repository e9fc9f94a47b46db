"""Runs one job on many files, on every core."""

import importlib
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this, starting workers and warming each one's caches costs more than it saves.
_LEAST_FOR_WORKERS = 4


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(job: Callable[[Item], Result], items: Sequence[Item], died: Callable[[Item], Result]) -> Iterator[Result]:
    """Results in any order. `died` answers for an item that takes its worker down, so that it costs only itself."""
    if len(items) < _LEAST_FOR_WORKERS or cores() == 1:
        yield from map(job, items)
        return
    importlib.import_module("tile_compiler.driver")  # Forked workers inherit it.
    lost: list[Item] = []
    yield from _in_pool(job, items, lost)
    for item in lost:
        again: list[Item] = []
        yield from _in_pool(job, [item], again)
        yield from map(died, again)


def _in_pool(job: Callable[[Item], Result], items: Sequence[Item], lost: list[Item]) -> Iterator[Result]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    # A spawned worker starts as `python -c`, which would import from the user's working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    # Ctrl-C reaches the workers too, and should end them without a traceback each.
    quiet = (signal.SIGINT, signal.SIG_DFL)
    pool = ProcessPoolExecutor(min(cores(), len(items), 61), context, signal.signal, quiet)
    try:
        futures = {pool.submit(job, item): item for item in items}
        for future in as_completed(futures):
            if isinstance(future.exception(), BrokenExecutor):
                lost.append(futures[future])
            else:
                yield future.result()
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
