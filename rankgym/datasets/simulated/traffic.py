"""A shop's requests, which come by weekday, by hour and by a level hidden in each day."""

from functools import lru_cache

import numpy as np

from rankgym.datasets.requests import SPLITS, Dataset, Requests

_SEED = 4
_ITEMS, _CANDIDATES, _SELLERS = 20_000, 50, 40
_FIRST_DAY, _DAYS = np.datetime64("2025-01-06"), (56, 28, 100)  # A Monday; train, dev and test.
_BY_WEEKDAY = np.array([400, 380, 370, 380, 360, 430, 480])  # mean requests
_BY_HOUR = np.array(
    [3, 2, 1, 1, 1, 2, 3, 5, 7, 8, 9, 10, 11, 10, 9, 9, 9, 10, 12, 14, 15, 13, 9, 5]
)
_HIDDEN_LEVEL, _SELLER_SIZE = 0.25, 0.5  # in logs
_SELLER, _ITEM, _LIKING, _NOISE = 0.3, 0.4, 0.4, 0.5  # in logits


@lru_cache(maxsize=1)
def load() -> Dataset:
    rng = np.random.default_rng(_SEED)
    sizes = rng.lognormal(0, _SELLER_SIZE, _SELLERS)
    seller = rng.choice(_SELLERS, _ITEMS, p=sizes / sizes.sum()).astype(np.int32)
    quality = rng.normal(-1.5, _SELLER, _SELLERS)[seller] + rng.normal(0, _ITEM, _ITEMS)

    def draw(rng: np.random.Generator, days: np.ndarray) -> Requests:
        times = _draw_times(rng, days)
        items = _draw_candidates(rng, len(times))
        sellers = seller[items]
        liking = np.take_along_axis(rng.normal(0, _LIKING, (len(times), _SELLERS)), sellers, 1)
        logits = quality[items] + liking + rng.normal(0, _NOISE, items.shape)
        starts, scores = np.arange(0, items.size + 1, _CANDIDATES), 1 / (1 + np.exp(-logits))
        return Requests(starts, scores.ravel(), items.ravel(), sellers.ravel(), times=times)

    days = np.split(np.arange(sum(_DAYS)), np.cumsum(_DAYS)[:-1])
    names = tuple(f"s{number:02}" for number in range(_SELLERS))
    return Dataset(
        dict(zip(SPLITS, map(draw, rng.spawn(3), days), strict=True)),
        items=tuple(f"sku{number}" for number in range(_ITEMS)),
        groups={name: [code] for code, name in enumerate(names)},
        group_column="seller",
        memberships=names,
    )


def _draw_times(rng: np.random.Generator, days: np.ndarray) -> np.ndarray:
    level = rng.lognormal(-(_HIDDEN_LEVEL**2) / 2, _HIDDEN_LEVEL, len(days))
    day = np.repeat(days, rng.poisson(_BY_WEEKDAY[days % 7] * level))
    hour = rng.choice(24, len(day), p=_BY_HOUR / _BY_HOUR.sum())
    seconds = np.sort((day * 24 + hour) * 3600 + rng.integers(0, 3600, len(day)))
    return (_FIRST_DAY + seconds.astype("timedelta64[s]")).astype("datetime64[ns]")


def _draw_candidates(rng: np.random.Generator, count: int) -> np.ndarray:
    """One item from each of 50 shelves, so none twice. A shelf's first items come most often."""
    shelf = _ITEMS // _CANDIDATES
    place = (shelf * rng.random((count, _CANDIDATES)) ** 2).astype(np.int32)
    return shelf * np.arange(_CANDIDATES, dtype=np.int32) + place
