"""What a plain sort at the paced prices would do with this request, and each item's features."""

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.features.constraints import FEATURES, LARGEST_FEATURE, PREVIEW, offset_of, place_of
from rankgym.features.curves import Curves
from rankgym.situations.situation import Situation, candidates_of
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.rules import Rules, item_prices, measure, utility_scale
from rankgym.solvers.sorting import select_top, sort_descending

ITEM_FEATURES = (
    *FEATURES,  # The mean over the item's constraints.
    "has a group",
    "bonus",
    "log of its place by relevance",
    "log of its place with the bonuses",
    "its key, from the best other key",
    "its key, from the third best",
    "its relevance, from the top",
    "its relevance, from the mean",
)


@inlined
def _bonus_rate(rules: Rules) -> float:
    """The relevance that a sort gives for a price of 1: as between the top and the page's end."""
    last = min(rules.depth, len(rules.utility_weights) - 1)
    lost = rules.utility_weights[0] - rules.utility_weights[last]
    return (rules.exposure_weights[0] - rules.exposure_weights[last]) / lost if lost > 0 else 1.0


@inlined
def _add_relevance(rules: Rules, relevance: np.ndarray, keys: np.ndarray) -> None:
    """Turn each candidate's price, in `keys`, into its sort key."""
    scale, rate = utility_scale(rules, relevance), _bonus_rate(rules)
    for slot in range(len(keys)):
        score = relevance[slot]
        bonus = rate * keys[slot] * (score if rules.impact else 1.0)
        keys[slot] = scale * score + bonus if score > -np.inf else score


@inlined
def _write_keys(
    rules: Rules, situation: Situation, row: int, paced: np.ndarray, keys: np.ndarray
) -> Candidates:
    candidates, prices = candidates_of(situation, row), np.empty(paced.shape[1])
    for j in range(len(prices)):
        prices[j] = min(max(paced[row, j], 0.0), situation.cost[row, j])
    item_prices(candidates, prices, keys)
    _add_relevance(rules, candidates.relevance, keys)
    return candidates


@compiled
def add_preview(
    rules: Rules, curves: Curves, situation: Situation, paced: np.ndarray, features: np.ndarray
) -> None:
    """Complete the constraints' `features` with the exposure that the sort would give."""
    n, m = situation.relevance.shape[1], paced.shape[1]
    keys, exposure = np.empty(n), np.empty(m)
    page = np.empty(n if 4 * rules.depth > n else rules.depth, np.int64)
    for row in range(len(features)):
        candidates = _write_keys(rules, situation, row, paced, keys)
        if len(page) == n:
            sort_descending(keys, page)
        else:
            select_top(keys, page)
        measure(rules, candidates, page, exposure)
        for j in range(m):
            shown, gained = features[row, j], exposure[j] / curves.noises[j]
            shown[PREVIEW] = np.arcsinh(gained - shown[PREVIEW])
            shown[PREVIEW + 1] = np.arcsinh(shown[PREVIEW + 1] - gained) / 3
            for index in range(len(shown)):
                shown[index] = min(max(shown[index], -LARGEST_FEATURE), LARGEST_FEATURE)


@compiled
def write_item_features(
    rules: Rules,
    curves: Curves,
    situation: Situation,
    paced: np.ndarray,
    of_constraints: np.ndarray,
    features: np.ndarray,
) -> None:
    """Write `features (B, n, F)`. They are 0 for a slot that is empty or has no group."""
    n, first = features.shape[1], of_constraints.shape[2]
    keys, units, plain = np.empty(n), np.empty(n), np.empty(n)
    by_key, by_relevance, places = np.empty(n, np.int64), np.empty(n, np.int64), np.empty((2, n))
    for row in range(len(features)):
        candidates = _write_keys(rules, situation, row, paced, keys)
        relevance, groups, _ = candidates
        scale, mean, count = utility_scale(rules, relevance), 0.0, 0
        sort_descending(keys, by_key)
        sort_descending(relevance, by_relevance)
        item_prices(candidates, curves.spacings, units)
        for place in range(n):
            places[0, by_relevance[place]] = places[1, by_key[place]] = np.log(place + 1) - 1.5
            plain[place] = scale * relevance[place]
            if relevance[place] > -np.inf:
                mean, count = mean + plain[place], count + 1
        for slot in range(n):
            shown, members = features[row, slot], 0
            for index in range(len(shown)):
                shown[index] = 0.0
            for entry in range(groups.shape[1] if relevance[slot] > -np.inf else 0):
                members += groups[slot, entry] != NO_GROUP
            if not members:
                continue
            for entry in range(members):
                for index in range(first):
                    shown[index] += of_constraints[row, groups[slot, entry], index] / members
            size = (
                max(abs(units[slot] * (relevance[slot] if rules.impact else 1.0)), 1e-30) / members
            )
            best = by_key[min(int(by_key[0] == slot), count - 1)]
            shown[first], shown[first + 1] = members, np.arcsinh((keys[slot] - plain[slot]) / size)
            shown[first + 2], shown[first + 3] = places[0, slot], places[1, slot]
            shown[first + 4] = np.arcsinh(3 * (keys[slot] - keys[best]) / size)
            shown[first + 5] = np.arcsinh(3 * (keys[slot] - keys[by_key[min(2, count - 1)]]) / size)
            shown[first + 6] = np.arcsinh((plain[slot] - plain[by_relevance[0]]) / size)
            shown[first + 7] = np.arcsinh((plain[slot] - mean / count) / size)
            for index in range(first, len(shown)):
                shown[index] = min(max(shown[index], -LARGEST_FEATURE), LARGEST_FEATURE)


@compiled
def write_item_keys(
    rules: Rules,
    curves: Curves,
    situation: Situation,
    paced: np.ndarray,
    actions: np.ndarray,
    keys: np.ndarray,
    mean_actions: np.ndarray,
) -> None:
    """Write the sort `keys` for each item's action, which moves its groups' prices for it alone."""
    counts = np.empty(paced.shape[1])
    for row in range(len(keys)):
        relevance, groups, weights = candidates_of(situation, row)
        left = place_of(rules, curves, situation, row)[1]
        for j in range(len(counts)):
            counts[j] = mean_actions[row, j] = 0.0
        for slot in range(len(relevance)):
            keys[row, slot] = 0.0
            for entry in range(groups.shape[1] if relevance[slot] > -np.inf else 0):
                j = groups[slot, entry]
                if j != NO_GROUP:
                    price = paced[row, j] + curves.units[j] * offset_of(actions[row, slot], left)
                    price = min(max(price, 0.0), 2 * situation.cost[row, j])
                    keys[row, slot] += weights[slot, entry] * price
                    counts[j] += 1
                    mean_actions[row, j] += (actions[row, slot] - mean_actions[row, j]) / counts[j]
        _add_relevance(rules, relevance, keys[row])
