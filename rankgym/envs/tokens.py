"""Tokens: a row of numbers for each item, for each group, and for the request.

They are made from the dict observations of an episode so far, and from nothing else: not from the
task's data, its horizon or its position weights. Relevance is measured in its *spread* within a
request, and a group's exposure in its *noise*, so that they mean the same on any task.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rankgym._core.checks import LIMITS
from rankgym._core.jit import compiled, inlined, kernel_input
from rankgym.situation import LARGEST, Layout, Situation, candidates_of
from rankgym.solvers.lists import NO_GROUP, names_only
from rankgym.solvers.sorting import select_top, sort_descending

ITEM_FEATURES = (
    "relevance, from the request's mean",
    "what its clicks add to that",
    "what they add if the estimate is trusted more",
    "doubt about that",
    "wear",
    "usual wear",
)
REQUEST_FEATURES = (
    "1",
    "share of the period gone",
    "1 / sqrt(requests left)",
    "1 / sqrt(requests seen)",
    "targets count clicks",
    "share of the season to come",
    "last period of a season",
    "churn",
    "churn, early in the visit",
    "its top, from the usual",
)
GROUP_FEATURES = (
    "price",
    "pace needed, from the pace so far",
    "need",
    "recent lag",
    "its best item with the price, from the top",
    "its best item, from its usual",
    "its recent items, from its usual",
    "its usual best item",
    "what its items usually add to the top",
)
# What the group's `price` goes by. Each is 0 by default, and only evolution strategies move them.
PACING = (
    "gain at the start",
    "gain at the end",
    "gain throughout",
    "margin at the end",
    "margin throughout",
    "haste",
    "haste early on",
    "first price",
    "highest price",
)
LARGEST_TOKEN, PLACES = 10.0, 32
_PLACES_TOLD, _SHARES_OF_PRICES = (8, PLACES - 1), (1.0, 0.25)
MOST_REMEMBERED = 4096  # items
_SHOWN = frozenset(Situation._fields)
_TOP, _DOUBTED_REQUESTS = 6, 3
_PRIOR, _STRONG_PRIOR = 4.0, 16.0  # in clicks


def _entry(*names: str) -> np.dtype:
    return np.dtype((np.record, [(name, float) for name in names]))


_EPISODE = _entry("requests", "in_period", "spread", "top")
_GROUP = _entry(
    *("price", "exposure", "target", "pace", "growth", "variance", "lag"),
    *("listed", "best", "recent", "worth"),
)
_ITEM = _entry("item", "clicks", "expected", "wear", "weight")
_SPREAD = list(_EPISODE.names or ()).index("spread")
_EPISODE_SIZE, _GROUP_SIZE, _ITEM_SIZE = (each.itemsize // 8 for each in (_EPISODE, _GROUP, _ITEM))


class Tokens(NamedTuple):
    """For B requests with n slots, m groups, and at most G groups for an item."""

    items: Any  # (B, n, ITEM_FEATURES)
    item_mask: Any  # (B, n), 1 for a slot whose item can be shown
    # (B, 2, n), from 0: by relevance plus the groups' prices, and plus a quarter of them.
    item_places: Any  # Those far down have the last of the PLACES.
    groups: Any  # (B, m, GROUP_FEATURES)
    group_mask: Any  # (B, m), 1 for a group that can still gain from exposure
    item_groups: Any  # (B, n, G), each item's groups, padded with 0
    item_weights: Any  # (B, n, G), what it counts for each; 0 for the padding
    request: Any  # (B, REQUEST_FEATURES)


class Tokenizer:
    """Makes the tokens of one kind of situation, and keeps their memory.

    Args:
        layout: The shape of the situations.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._read: Situation | None = None
        by_item = layout.clicks or layout.fatigue
        capacity = by_item * (MOST_REMEMBERED if layout.listed else layout.n_slots)
        self.memory_size = _EPISODE_SIZE + _GROUP_SIZE * layout.n_constraints
        self.memory_size += _ITEM_SIZE * capacity

    @classmethod
    def for_observations(cls, example: Mapping[str, Any], season: int) -> "Tokenizer":
        """For dict observations that are shaped like the `example`'s arrays, or its spaces.

        Args:
            example: By name, anything with a shape.
            season: The periods in a season, or 0.
        """
        n, m = example["relevance"].shape[-1], example["targets"].shape[-1]
        groups = np.zeros((n, example["groups"].shape[-1] // n), np.int32)
        flags = {"clicks": "clicks", "churn": "churn", "flagged": "available", "fatigue": "wear"}
        flags |= {"clocked": "step", "follows_traffic": "supply"}
        has = {flag: part in set(example) for flag, part in flags.items()}
        return cls(Layout(n, m, groups, np.ones(groups.shape), listed=True, season=season, **has))

    def space(self) -> spaces.Dict:
        """That of one request's tokens."""
        boxes: dict[str, Any] = {}
        limits = {"item_groups": LIMITS["constraints"], "item_weights": LARGEST}
        for name, values in self._blank(
            1, self.layout.n_slots, self.layout.groups.shape[1]
        ).items():
            limit = (limits | {"item_places": PLACES}).get(name, LARGEST_TOKEN)
            boxes[name] = spaces.Box(-limit, limit, values.shape[1:], values.dtype.type)
        return spaces.Dict(boxes)

    def read(self, observations: Mapping[str, np.ndarray]) -> Situation:
        """A batch of dict `observations`, as far as tokens need it. Its arrays are reused."""
        count, m = len(observations["relevance"]), self.layout.n_constraints
        if self._read is None or len(self._read.step) != count:
            self._read = self.layout.blank(count)
        situation = self._read
        for name in _SHOWN.intersection(observations):
            getattr(situation, name).reshape(count, -1)[:] = observations[name]
        if "available" in observations:
            situation.relevance[observations["available"] < 0.5] = -np.inf
        if not names_only(situation.groups.reshape(-1), m):
            raise ValueError(f"the observation's groups are not all among the {m} that it shows")
        return situation

    def look(
        self, situation: Situation, memory: np.ndarray, pacing: np.ndarray | None = None
    ) -> Tokens:
        """The tokens of a batch. Call it once for each request: it updates `memory`.

        Args:
            situation: The batch.
            memory: `(B, memory_size)`. A row starts anew with its episode.
            pacing: The constants in `PACING`: a row for each episode, or one for all.
        """
        layout, pacing = self.layout, np.zeros((1, len(PACING))) if pacing is None else pacing
        tokens = Tokens(**self._blank(len(memory), *situation.groups.shape[1:]))
        given = layout.clocked, layout.season, kernel_input(pacing)
        _write_tokens(*given, situation, memory, tokens)
        return tokens

    def note_clicks(self, memory: np.ndarray, item: int, clicks: float, expected: float) -> None:
        """Add to one `item`'s counts in a row of `memory`, where no situation tells of them."""
        first_item = _EPISODE_SIZE + _GROUP_SIZE * self.layout.n_constraints
        _note_clicks(memory[first_item:], item, clicks, expected)

    def spreads(self, memory: np.ndarray) -> np.ndarray:
        """The relevance that a unit of each episode's item tokens stands for, `(B, 1)`."""
        return memory[:, _SPREAD, None]

    def _blank(self, count: int, n: int, most_groups: int) -> dict[str, np.ndarray]:
        m = self.layout.n_constraints
        return {
            "items": np.zeros((count, n, len(ITEM_FEATURES)), np.float32),
            "item_mask": np.zeros((count, n), np.float32),
            "item_places": np.full((count, 2, n), PLACES - 1),
            "groups": np.zeros((count, m, len(GROUP_FEATURES)), np.float32),
            "group_mask": np.zeros((count, m), np.float32),
            "item_groups": np.zeros((count, n, most_groups), np.int64),
            "item_weights": np.zeros((count, n, most_groups), np.float32),
            "request": np.zeros((count, len(REQUEST_FEATURES)), np.float32),
        }


@compiled
def _write_tokens(
    clocked: bool,
    periods: int,
    pacing: np.ndarray,
    situation: Situation,
    memory: np.ndarray,
    tokens: Tokens,
) -> None:
    m = situation.targets.shape[1]
    first_item, by_group = _EPISODE_SIZE + _GROUP_SIZE * m, np.empty((2, m))
    for row in range(len(memory)):
        own, constants = memory[row], pacing[min(row, len(pacing) - 1)]
        begins = situation.step[row] == 0 if clocked else situation.elapsed[row] == 0
        for index in range(len(own) if begins and situation.period[row] == 0 else 0):
            own[index] = 0.0
        episode = own[:_EPISODE_SIZE].view(_EPISODE)[0]
        episode.in_period = 1.0 if begins else episode.in_period + 1
        episode.requests += 1
        top = _write_items(situation, row, episode, own[first_item:].view(_ITEM), tokens, by_group)
        left = _requests_left(situation.elapsed[row], episode.in_period - 1, constants)
        groups = own[_EPISODE_SIZE:first_item].view(_GROUP)
        for j in range(m):
            _write_pace(
                situation, row, j, episode, groups[j], left, constants, tokens.groups[row, j]
            )
            _write_appeal(groups[j], by_group[0, j], top, tokens.groups[row, j])
            # A target that is met stays met, unless it grows or its exposure can fall.
            is_open = situation.exposure[row, j] < situation.targets[row, j]
            is_open |= (
                (groups[j].growth > 0) | (situation.targets[row, j] < 0) | (by_group[1, j] < 0)
            )
            tokens.group_mask[row, j] = is_open and situation.present[row, j]
        _write_worth(tokens, row, _write_places(tokens, row), episode.requests, groups)
        shown, to_come = tokens.request[row], max(periods - 1 - situation.period[row], 0)
        shown[0], shown[1] = 1.0, 2 * situation.elapsed[row] - 1
        shown[2], shown[3] = 2 / np.sqrt(left + 1), 2 / np.sqrt(episode.requests + 1)
        shown[4] = situation.clicks.shape[1] > 0
        shown[5], shown[6] = to_come / max(periods - 1, 1), periods > 0 and to_come == 0
        shown[7] = min(np.arcsinh(2 * situation.churn[row]), LARGEST_TOKEN)
        shown[8] = shown[7] * 0.8 ** situation.visit_step[row]


@inlined
def _requests_left(elapsed: float, seen: float, constants: np.ndarray) -> float:
    """With this one, if they go on coming as they have; or fewer, in haste."""
    if seen == 0:
        return 100.0
    gone = min(max(elapsed, 1e-6), 1 - 1e-6)
    haste = np.exp(constants[5] + 3 * constants[6] * (1 - gone))
    return max(seen * (1 - gone) / gone / haste, 0.5)


@inlined
def _write_items(
    situation: Situation,
    row: int,
    episode: Any,
    entries: np.ndarray,
    tokens: Tokens,
    by_group: np.ndarray,
) -> float:
    """Write the items' tokens, and each group's best relevance and least weight.

    Returns the relevance of the top: that of the third best item.
    """
    relevance, groups, weights = candidates_of(situation, row)
    count, total, squares = 0, 0.0, 0.0
    for score in relevance:
        if score > -np.inf:
            count, total, squares = count + 1, total + score, squares + score**2
    mean = total / max(count, 1)
    spread = np.sqrt(max(squares / max(count, 1) - mean**2, 0.0))
    episode.spread += (spread + 1e-3 * abs(mean) - episode.spread) / episode.requests
    per_spread, shown = 1 / max(episode.spread, 1e-30), tokens.items[row]
    for j in range(by_group.shape[1]):
        by_group[0, j], by_group[1, j] = -np.inf, 0.0
    first = second = third = -np.inf
    for slot in range(len(relevance)):
        if relevance[slot] == -np.inf:
            continue
        level = shown[slot, 0] = _bounded((relevance[slot] - mean) * per_spread)
        tokens.item_mask[row, slot] = 1.0
        if level > third:
            first, second, third = (
                max(first, level),
                max(second, min(first, level)),
                min(second, level),
            )
        for entry in range(groups.shape[1]):
            j, weight = groups[slot, entry], weights[slot, entry]
            if j != NO_GROUP:
                tokens.item_groups[row, slot, entry], tokens.item_weights[row, slot, entry] = (
                    j,
                    weight,
                )
                by_group[0, j], by_group[1, j] = (
                    max(by_group[0, j], level),
                    min(by_group[1, j], weight),
                )
    if len(entries):
        _write_histories(situation, row, episode, entries, per_spread, shown)
    top = third if count >= 3 else 0.0
    episode.top += (mean + top * episode.spread - episode.top) / episode.requests
    tokens.request[row, -1] = _bounded(top + (mean - episode.top) * per_spread)
    return top


@inlined
def _write_histories(
    situation: Situation,
    row: int,
    episode: Any,
    entries: np.ndarray,
    per_spread: float,
    shown: np.ndarray,
) -> None:
    """Note the last request's clicks and this one's wear, and write what each item has had."""
    listing = min(row, len(situation.items) - 1)
    for slot in range(situation.views.shape[1]):
        if situation.views[row, slot] > 0:
            entry = _entry_of(entries, situation.last_items[listing, slot], True)
            entry.clicks += situation.clicks[row, slot]
            entry.expected += situation.views[row, slot] * max(
                situation.last_relevance[row, slot], 0
            )
    for slot in range(len(shown)):
        score, item = situation.relevance[row, slot], situation.items[listing, slot]
        if score == -np.inf:
            continue
        if situation.views.shape[1]:
            entry, size = _entry_of(entries, item, False), max(score, 0.0) * per_spread
            known = entry.item == item
            clicks, expected = known * entry.clicks, known * entry.expected
            shown[slot, 1] = _bounded(size * (clicks - expected) / (_PRIOR + expected))
            shown[slot, 2] = _bounded(size * (clicks - expected) / (_STRONG_PRIOR + expected))
            shown[slot, 3] = _bounded(size * np.sqrt(_PRIOR + clicks) / (_PRIOR + expected))
        if situation.wear.shape[1]:
            entry, wear = _entry_of(entries, item, True), situation.wear[row, slot] * per_spread
            # The first requests count less, since wear takes time to build up.
            entry.wear, entry.weight = entry.wear + wear, entry.weight + 1 - 0.9**episode.requests
            shown[slot, 4], shown[slot, 5] = _bounded(wear), _bounded(entry.wear / entry.weight)


@compiled
def _note_clicks(by_item: np.ndarray, item: int, clicks: float, expected: float) -> None:
    entry = _entry_of(by_item.view(_ITEM), item, True)
    entry.clicks += clicks
    entry.expected += expected


@inlined
def _entry_of(entries: np.ndarray, item: int, claims: bool) -> Any:
    """An item that `claims` its place takes it from any other whose index leads there."""
    entry = entries[item % len(entries)]
    if claims and entry.item != item:
        entry.item, entry.clicks, entry.expected, entry.wear, entry.weight = (
            item,
            0.0,
            0.0,
            0.0,
            0.0,
        )
    return entry


@inlined
def _write_pace(
    situation: Situation,
    row: int,
    j: int,
    episode: Any,
    group: Any,
    left: float,
    constants: np.ndarray,
    shown: np.ndarray,
) -> None:
    """Move the group's price by how far the last request fell behind the pace that is needed.

    The gain is high at first, when little is known, and at the end, when little can be made up.
    """
    exposure, target, seen = situation.exposure[row, j], situation.targets[row, j], episode.requests
    gained, grown = exposure - group.exposure, target - group.target
    group.exposure, group.target = exposure, target
    if seen == 1:
        group.price = max(0.5 + 3 * constants[7], 0.0)
    if episode.in_period > 1:
        group.pace += (gained - group.pace) / (seen - 1)
        group.growth += (grown - group.growth) / (seen - 1)
    need = target - exposure + group.growth * (left - 1)
    if episode.in_period > 1:
        even = (need + exposure) / (left + episode.in_period - 1)
        group.variance += ((gained - even) ** 2 + even**2 / seen - group.variance) / (seen - 1)
    noise = np.sqrt(group.variance) if group.variance > 0 else np.inf
    margin = (0.7 + 3 * constants[3]) * np.sqrt(min(left, 8.0)) + constants[4] * np.sqrt(left)
    if episode.in_period > 1:
        behind = min(max((need / left - gained) / noise + margin / left, -4.0), 4.0)
        gain = 2 * np.exp(3 * constants[0]) / (seen + 3) + np.exp(3 * constants[1]) / (left + 2)
        gain += 0.1 * np.exp(5 * constants[2]) / np.sqrt(left + episode.in_period)
        highest = (
            1.5 * np.exp(3 * constants[8]) * situation.cost[row, j] / max(episode.spread, 1e-30)
        )
        group.price = min(max(group.price + gain * behind, 0.0), highest, LARGEST_TOKEN)
        group.lag += (behind - group.lag) / 10
    shown[0], shown[3] = group.price, group.lag
    shown[1] = _bounded(np.arcsinh((need - left * group.pace) / noise / np.sqrt(left)) / 2)
    shown[2] = 2 / (1 + max(need / noise, 0.0))


@inlined
def _write_appeal(group: Any, best: float, top: float, shown: np.ndarray) -> None:
    """How the group's `best` item stands in this request, and how it usually has."""
    if best > -np.inf:
        group.listed += 1
        group.best += (best - group.best) / group.listed
        group.recent += (best - group.recent) / min(group.listed, 10)
        shown[4], shown[5] = (
            np.arcsinh(best + group.price - top) / 2,
            _bounded(best - group.best) / 2,
        )
    shown[6], shown[7] = _bounded(group.recent - group.best), _bounded(2 * group.best - 1)


@inlined
def _write_places(tokens: Tokens, row: int) -> np.ndarray:
    """Returns the slots that come first in the second order."""
    n = tokens.items.shape[1]
    keys, prices, best = np.empty(n), np.empty(n), np.empty(n, np.int64)
    for slot in range(n):
        prices[slot] = 0.0 if tokens.item_mask[row, slot] else -np.inf
        for entry in range(tokens.item_groups.shape[2]):
            j = np.uint64(tokens.item_groups[row, slot, entry])
            price = tokens.groups[row, j, 0] * tokens.group_mask[row, j]
            prices[slot] += tokens.item_weights[row, slot, entry] * price
    for order in range(2):
        told = min(n, _PLACES_TOLD[order])
        for slot in range(n):
            keys[slot] = tokens.items[row, slot, 0] + _SHARES_OF_PRICES[order] * prices[slot]
        if n < 16 * told:
            sort_descending(keys, best)
        else:
            select_top(keys, best[:told])
        for place in range(told):
            tokens.item_places[row, order, best[place]] = place
    return best[: min(n, _TOP + 1)]


@inlined
def _write_worth(
    tokens: Tokens, row: int, top: np.ndarray, seen: float, groups: np.ndarray
) -> None:
    """What each group's items in the `top` add to the last of those, over all requests `seen`."""
    for j in range(len(groups)):
        groups[j].worth -= groups[j].worth / (seen + _DOUBTED_REQUESTS)
    for place in range(len(top) - 1):
        adds = (tokens.items[row, top[place], 0] - tokens.items[row, top[-1], 0]) / np.log2(
            place + 2
        )
        for entry in range(tokens.item_groups.shape[2]):
            if adds > 0 and tokens.item_weights[row, top[place], entry]:
                groups[tokens.item_groups[row, top[place], entry]].worth += adds / (
                    seen + _DOUBTED_REQUESTS
                )
    for j in range(len(groups)):
        tokens.groups[row, j, -1] = np.arcsinh(8 * groups[j].worth - 3)


@inlined
def _bounded(value: float) -> float:
    return min(max(value, -LARGEST_TOKEN), LARGEST_TOKEN)
