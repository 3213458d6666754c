"""Progress bars for work that turns out to be long."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")
_QUIET_SECONDS = 3


def progress(
    items: Iterable[Item], what: str, unit: str, total: int | None = None
) -> Iterator[Item]:
    """`items`, with a bar on standard error once they have taken a few seconds."""
    total = len(items) if isinstance(items, Sized) else total
    rest, loud_at = iter(items), time.monotonic() + _QUIET_SECONDS
    for done, item in enumerate(rest, 1):
        yield item
        if time.monotonic() > loud_at and done != total:
            from tqdm import tqdm

            # In a log file each update is a line, so there they are rare.
            pause = 0.5 if sys.stderr.isatty() else 15
            yield from tqdm(rest, what, total, False, initial=done, unit=unit, mininterval=pause)
            return
