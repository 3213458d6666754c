"""How many threads to use, and a pool of them that lasts between calls."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

_MOST_BY_DEFAULT = 4


def thread_count() -> int:
    """`RANKGYM_THREADS`, or else the usable cores up to four; one in a pool's worker process."""
    if given := os.environ.get("RANKGYM_THREADS", "").strip():
        if not given.isdecimal() or int(given) < 1:
            raise ValueError(f"RANKGYM_THREADS must be a whole number above 0, not {given!r}")
        return int(given)
    return 1 if multiprocessing.parent_process() else min(_cores(), _MOST_BY_DEFAULT)


def run_on_each(kernel: Callable[..., None], parts: Sequence[Any], *arguments: Any) -> None:
    """`kernel(part, *arguments)` for all `parts` at once. The calling thread takes the first."""
    others = [_pool(len(parts) - 1).submit(kernel, part, *arguments) for part in parts[1:]]
    try:
        kernel(parts[0], *arguments)
        for part, other in zip(parts[1:], others, strict=True):
            if other.cancel():  # On a busy machine, its thread may not have begun by now.
                kernel(part, *arguments)
    finally:  # No work may outlive this call.
        errors = [other.exception() for other in others if not other.cancel()]
    for error in filter(None, errors):
        raise error


@cache
def _cores() -> int:
    import joblib  # It knows a container's limit, and is slow to import.

    return joblib.cpu_count()


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "rankgym")


if hasattr(os, "register_at_fork"):  # A forked child has the pool, but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
