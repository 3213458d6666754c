"""What `lookahead` remembers of each constraint within a period."""

import numpy as np

from rankgym.compiled import inlined

SHIFTS = np.array([-4, -2, -1, -0.4, 0, 0.4, 1, 2, 4])  # in price units
SPANS = np.array([np.inf, 0.1])  # of the past, as shares of a period

# One constraint's entry. An episode's memory is m of them, and holds nothing else.
_FIELDS = [
    ("price", float),  # the last one planned
    ("move", float),  # how far from its base that price is, as the others feel it
    ("played", float),  # the last effective price, without the shift
    ("shift", float),  # see `drift`
    ("noted_step", float),  # when the exposure was last compared with the forecast
    ("noted_exposure", float),  # and what it was then
    ("errors", float, (len(SPANS), len(SHIFTS))),  # how far each shift's forecast was too high
    ("noise", float, (len(SPANS),)),  # the variance of those sums
]
ENTRY = np.dtype((np.record, _FIELDS))
PRICES = slice(0, None, ENTRY.itemsize // np.dtype(float).itemsize)  # in a row of the memory


@inlined
def open_books(memory: np.ndarray) -> np.ndarray:
    """One episode's `memory` as its entries."""
    return memory.view(ENTRY)


def first_books(prices: np.ndarray) -> np.ndarray:
    """The entries before a period's first request."""
    books = np.zeros(len(prices), ENTRY)
    books["price"] = prices
    return books
