"""The model-free network: from a request's tokens to a score for each item.

    appeal   an item's features, weighted by a query that the request's features give
    bonus    a group's price, moved and gated by a small network that all groups share
    score    the item's appeal, plus its groups' bonuses as far as its place makes them count

Its weights fit any number of items and groups. The code uses only operators that NumPy arrays and
torch tensors share, so evolution strategies and Stable-Baselines3 run the same lines.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rankgym.envs.tokens import (
    GROUP_FEATURES,
    ITEM_FEATURES,
    PACING,
    PLACES,
    REQUEST_FEATURES,
    Tokens,
)

_ITEM, _GROUP, _REQUEST, _HIDDEN = len(ITEM_FEATURES), len(GROUP_FEATURES), len(REQUEST_FEATURES), 8
_GATE, _EXTRA = range(2)
PLACE_NUMBERS = np.arange(PLACES, dtype=np.float32) + 0.5


class Weights(NamedTuple):
    """Each part has a first axis: one entry for each episode, or one for all."""

    pacing: Any
    query: Any
    group_to_hidden: Any
    request_to_hidden: Any
    group_to_output: Any
    request_to_output: Any
    hidden_to_output: Any
    page: Any  # the length of its top, its whole length, and what a bonus counts for off it
    appeal_to_bonus: Any  # An item that appeals more may count more, as it does under clicks.


_SHAPES = Weights(
    pacing=(len(PACING),),
    query=(_REQUEST, _ITEM),
    group_to_hidden=(_GROUP, _HIDDEN),
    request_to_hidden=(_REQUEST, _HIDDEN),
    group_to_output=(_GROUP, 2),
    request_to_output=(_REQUEST, 2),
    hidden_to_output=(_HIDDEN, 2),
    page=(3, 1),
    appeal_to_bonus=(_REQUEST, 1),
)
SIZE = sum(map(math.prod, _SHAPES))


def by_part(flat: Any, shapes: Any = _SHAPES) -> Any:
    """Views of the rows of `flat`, as a named tuple like that of the `shapes`."""
    ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
    parts = zip([0, *ends], ends, shapes, strict=False)
    return type(shapes)(*(flat[:, a:b].reshape(len(flat), *shape) for a, b, shape in parts))


def first_weights(rng: np.random.Generator, corrects: bool = True) -> np.ndarray:
    """An untrained network: it adds each group's price, but not in a season's last period.

    If it `corrects`, it also believes the clicks, and is a little optimistic.
    """
    flat = np.zeros((1, SIZE), np.float32)
    weights = by_part(flat)
    for part in (weights.group_to_hidden, weights.request_to_hidden):
        part[:] = rng.normal(0, 0.4, part.shape)
    weights.query[0, 0, :4] = (1, 1, 0, 0.3) if corrects else (1, 0, 0, 0)
    weights.request_to_output[0, REQUEST_FEATURES.index("last period of a season"), _GATE] = -1.5
    weights.appeal_to_bonus[0, REQUEST_FEATURES.index("targets count clicks")] = 0.3
    return flat[0]


def judge(weights: Weights, tokens: Tokens) -> tuple[Any, Any, Any]:
    """Each item's appeal `(B, n)`; each group's gate, and what is added to its price `(B, m)`."""
    request = tokens.request[:, None]
    appeal = (tokens.items @ (request @ weights.query).swapaxes(1, 2))[..., 0]
    hidden = softsign(tokens.groups @ weights.group_to_hidden + request @ weights.request_to_hidden)
    output = tokens.groups @ weights.group_to_output + request @ weights.request_to_output
    output = output + hidden @ weights.hidden_to_output
    return appeal, (1 + output[..., _GATE]).clip(min=0) * tokens.group_mask, output[..., _EXTRA]


def softsign(values: Any) -> Any:
    """An activation that is like tanh."""
    return values / (1 + abs(values))


def _gather(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`np.take_along_axis` along rows, in a third of its time. One row may serve all."""
    return table.ravel().take(index + np.arange(0, table.size, table.shape[1])[:, None])


def item_scores(
    weights: Weights,
    tokens: Tokens,
    gather: Callable[[Any, Any], Any] = _gather,
    place_numbers: Any = PLACE_NUMBERS,
) -> Any:
    """The `scores` action, `(B, n)`. For tensors, pass torch's `gather` and `place_numbers`."""
    appeal, gate, extra = judge(weights, tokens)
    by_group, shape = (tokens.groups[..., 0] + extra).clip(min=0) * gate, tokens.item_groups.shape
    by_entry = gather(by_group, tokens.item_groups.reshape(shape[0], -1)).reshape(shape)
    bonus = (tokens.item_weights * by_entry).sum(2)
    bonus = bonus * (1 + appeal * (tokens.request[:, None] @ weights.appeal_to_bonus)[:, 0])
    # Exposure falls faster than utility. So a bonus counts in full for an item that it lifts to the
    # top, or that is on the page anyway; it is seldom worth making room for.
    page, places = weights.page, tokens.item_places
    below_top = gather(_past(place_numbers, 3 * (1 + page[:, 0]) ** 2), places[:, 0])
    off_page = gather(_past(place_numbers, 16 * (1 + page[:, 1]) ** 2), places[:, 1])
    counts = 1 - (0.7 + page[:, 2]) * below_top * off_page
    return softsign((appeal + bonus * counts) / 8)


def _past(places: Any, length: Any) -> Any:
    """A soft step from 0 to 1, for the `places` that are past a `length`."""
    return 1 - 1 / (1 + (places / (length + 0.1)) ** 10)
