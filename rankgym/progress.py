"""Progress bars for work that turns out to be long."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")
_QUIET_SECONDS = 3


def progress(
    items: Iterable[Item], what: str, unit: str, total: int | None = None
) -> Iterable[Item]:
    """`items`, with a bar on standard error once they have taken a few seconds."""
    from tqdm import tqdm

    return tqdm(items, what, total, unit=unit, delay=_QUIET_SECONDS, mininterval=1, leave=False)
