"""The agents' features, which mean the same on any task, and actions in the same terms.

A constraint's *paced price* is the one at which its curve gathers just what it still needs. Its
*shift* is how much higher a price its exposure has behaved as if it had. Prices are measured in its
`units`, and exposure in its `noises`. An action moves a price away from the paced one.

A shipped agent depends on every number here: after a change, train it again.
"""

from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_array
from rankgym._core.jit import compiled, inlined, kernel_input, record
from rankgym.situation import Situation, candidates_of
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.objective import ProblemSpec, item_prices, measure, utility_scale
from rankgym.solvers.sorting import select_top, sort_descending
from rankgym.tasks.response import Probes, from_each_slot_on, interpolate
from rankgym.tasks.task import Task
from rankgym.tasks.traffic import learn_traffic, outlook_of

_DISTANCES = np.array([0.1, 0.2, 0.35, 0.55, 0.85, 1.3, 2, 3.5, 7, 20])
KNOTS = np.concatenate([-_DISTANCES[::-1], [0.0], _DISTANCES])  # from the centre, in spacings
_CENTRE, _NEAR = len(_DISTANCES), 3  # knots
_BLUR = 0.1  # Noise on the prices, in spacings, so that ties make a ramp and not a step.
_TEAMS, _STAGGER, _PROBES, _FEWEST_PROBES, _MOST_SLOTS, _DITHERS = 24, 8, 8_000, 400, 48, 16
_SPANS = np.array([np.inf, 0.3, 0.1, 0.03])  # of the past, as shares of a period
FEATURES = (
    "share of the period gone",
    "1 / sqrt(requests left)",
    "1 / sqrt(requests seen)",
    "doubt about the requests left",
    "paced price, from the centre",
    "paced price, from 0",
    "cost, from the paced price",
    "need",
    "need, from the most that can come",
    "need, from what comes at no price",
    "last action",
    "this request's exposure, from the forecast",
    "need, from this request's exposure",
    *(f"{what} over {span}" for span in _SPANS for what in ("shift", "surprise")),
)
NEVER_NEGATIVE = FEATURES[1:4]
PREVIEW = FEATURES.index("this request's exposure, from the forecast")
_FIRST_SPAN = len(FEATURES) - 2 * len(_SPANS)
LARGEST_FEATURE = 5.0
_HIGHEST_COST = 40  # in units above the paced price; a higher cost looks the same

# A constraint's memory. Then, for each span, the sums of 1, of the price and of the surprise.
_ACTED_AT, _EXPOSURE, _FORECAST, _PRICE, _ACTION, _SUMS = range(6)
MEMORY = _SUMS + 3 * len(_SPANS)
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


class Curves(NamedTuple):
    """For m constraints, K knots and S equal slots of a period's traffic."""

    centres: np.ndarray  # (m,), the prices that clear the train split, unless those are huge
    spacings: np.ndarray  # (m,), the knots' scale
    to_come: np.ndarray  # (S + 1, m, K), the exposure from each slot on, over the requests of all
    noises: np.ndarray  # (m,), the standard deviation of one request's exposure
    units: np.ndarray  # (m,), the change of price that moves the mean exposure by that much
    usual_requests: np.ndarray  # these two are `learn_traffic`'s
    dispersions: np.ndarray


def learn_curves(task: Task) -> Curves:
    problem, clearing, rng = task.problem, task.train_plan.prices, np.random.default_rng(0)
    m, count = len(clearing), len(task.requests["train"])
    centres = np.minimum(clearing, 10 * task.price_unit)
    spacings = np.clip(centres / 2, task.price_unit, 2 * task.price_unit)
    budget = max(_FEWEST_PROBES, _PROBES // m)
    fewest_in_slot = 500 if problem.calendar else 4
    n_slots = min(_MOST_SLOTS, problem.horizon, min(count, budget) // fewest_in_slot)
    n_slots = max(1, n_slots) if task.temporal else 1
    sizes = count // n_slots + (np.arange(n_slots) < count % n_slots)
    probes = Probes(task, ("train",), sizes, budget, rng)
    dithers = _BLUR * spacings * (rng.permuted(np.indices((_DITHERS, m))[0], axis=0) + 0.5)
    dithers = 2 * dithers / _DITHERS - _BLUR * spacings

    def exposure(prices: np.ndarray, rows: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
        return probes.exposure(rows, prices + dithers, np.arange(len(rows)) % _DITHERS, columns)

    def exposure_at(team: np.ndarray, knots: np.ndarray) -> np.ndarray:
        prices = clearing.copy()
        prices[team] = centres[team] + spacings[team] * KNOTS[knots]
        return exposure(prices, probes.sample.ravel(), team)

    rates, variances = probes.curves(
        len(KNOTS), _TEAMS, _STAGGER, exposure_at, lambda by_slot: by_slot.var(axis=1).mean(axis=0)
    )
    # The sample gives the curves their shape, and all requests their level.
    for slot, rows in enumerate(probes.by_slot if probes.sample.size < count else ()):
        chunks = np.array_split(rows, 1 + len(rows) * m // 1_000_000)
        level = sum(exposure(clearing, chunk).sum(axis=0) for chunk in chunks) / len(rows)
        rates[slot] += (level - exposure(clearing, probes.sample[slot]).mean(axis=0))[:, None]
    rates, variances = np.maximum.accumulate(rates, axis=2), variances[:, _CENTRE]
    usual = rates.mean(axis=0)
    if problem.clicks:
        variances += np.abs(usual[:, _CENTRE]) * task.exposure_unit / task.score_scales[0]
    noises = np.maximum(np.sqrt(variances), 0.03 * task.exposure_unit)
    slopes = (usual[:, _CENTRE + _NEAR] - usual[:, _CENTRE - _NEAR]) / (2 * KNOTS[_CENTRE + _NEAR])
    units = spacings * np.clip(noises / np.maximum(slopes, 1e-9 * noises), 0.2, 2)
    to_come, traffic = from_each_slot_on(rates) / n_slots, learn_traffic(task, ("train",))
    return Curves(centres, spacings, to_come, noises, units, *traffic)


def checked_curves(stored: dict[str, Any], m: int) -> Curves:
    """The curves that a file holds, safe for compiled code."""
    shapes = [(m,), (m,), (None, m, len(KNOTS)), (m,), (m,), (7, 24), (2,)]
    pairs = zip(Curves._fields, shapes, strict=True)
    curves = Curves(*(check_array(name, stored[name], shape) for name, shape in pairs))
    scales = curves.spacings, curves.noises, curves.units, curves.dispersions
    if len(curves.to_come) < 2 or min(each.min() for each in scales) <= 0:
        raise ValueError("the curves need a slot of time, and scales above 0")
    return curves


class View(NamedTuple):
    features: np.ndarray  # float32 (B, m, F); or (B, n, F) by item
    paced: np.ndarray  # (B, m), the prices for which an action of 0 stands


class Pacer:
    """Each constraint, or `by_item` each slot, has features and takes one number in [-1, 1]."""

    def __init__(self, curves: Curves, by_item: bool) -> None:
        self.curves, self.by_item = record(curves), by_item
        self.n_features = len(ITEM_FEATURES if by_item else FEATURES)
        self.memory_size = MEMORY * len(curves.centres)

    def look(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> View:
        """The features of a batch. Call it once for each request: it updates `memory`."""
        paced = np.empty(situation.targets.shape)
        features = np.empty((*paced.shape, len(FEATURES)), np.float32)
        write_features(spec, self.curves, situation, memory, features, paced)
        add_preview(spec, self.curves, situation, paced, features)
        if not self.by_item:
            return View(features, paced)
        by_item = np.empty((*situation.relevance.shape, len(ITEM_FEATURES)), np.float32)
        write_item_features(spec, self.curves, situation, paced, features, by_item)
        return View(by_item, paced)

    def apply(
        self,
        spec: ProblemSpec,
        situation: Situation,
        memory: np.ndarray,
        view: View,
        actions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The prices that the `actions` stand for; `by_item` their means, and the sort keys."""
        actions, keys = kernel_input(np.clip(actions, -1, 1)), None
        if actions.shape != view.features.shape[:2] or np.isnan(actions).any():
            raise ValueError(f"the actions must be numbers of shape {view.features.shape[:2]}")
        if self.by_item:
            keys, by_item, actions = np.empty(actions.shape), actions, np.empty(view.paced.shape)
            write_item_keys(spec, self.curves, situation, view.paced, by_item, keys, actions)
        prices = np.empty(view.paced.shape)
        note_actions(spec, self.curves, situation, view.paced, actions, memory, prices)
        return prices, keys


@inlined
def _write_rates(curves: Curves, j: int, start: float, stop: float, rates: np.ndarray) -> None:
    """Write the curve of a mean request from the slot position `start` to the slot `stop`."""
    to_come, slot = curves.to_come, int(start)
    per_request = (len(to_come) - 1) / (stop - start)
    for knot in range(len(rates)):
        ahead = to_come[slot, j, knot]
        ahead += (start - slot) * (to_come[slot + 1, j, knot] - ahead)
        rates[knot] = (ahead - to_come[int(stop), j, knot]) * per_request


@inlined
def place_of(
    spec: ProblemSpec, curves: Curves, situation: Situation, row: int
) -> tuple[float, ...]:
    """The slot position; the requests left with this one, and their standard deviation."""
    outlook = outlook_of(spec, curves.usual_requests, curves.dispersions, situation, row)
    position = min(outlook.now + 1e-9, 1 - 1e-6) * (len(curves.to_come) - 1)
    return position, outlook.left + 1, np.sqrt(outlook.variance)


@compiled
def write_features(
    spec: ProblemSpec,
    curves: Curves,
    situation: Situation,
    memory: np.ndarray,
    features: np.ndarray,
    paced: np.ndarray,
) -> None:
    """Note what the last request brought, and write `features (B, m, F)` and the `paced` prices.

    The two features about this request hold the forecast and the need, for `add_preview`.
    """
    n_slots = float(len(curves.to_come) - 1)
    rates, usual = np.empty(len(KNOTS)), np.empty(len(KNOTS))
    for row in range(len(features)):
        position, left, doubt = place_of(spec, curves, situation, row)
        for j in range(features.shape[1]):
            own, shown = memory[row, j * MEMORY : (j + 1) * MEMORY], features[row, j]
            centre, spacing = curves.centres[j], curves.spacings[j]
            noise, unit = curves.noises[j], curves.units[j]
            exposure, cost = situation.exposure[row, j], situation.cost[row, j]
            _write_rates(curves, j, 0.0, n_slots, usual)
            requests = situation.step[row] + 1 - own[_ACTED_AT]
            _write_shifts(
                own, exposure, requests, usual, noise, unit / spacing, spec.horizon, shown
            )

            need = situation.targets[row, j] - exposure
            need += spec.usual_growth[j] * (left - 1) / spec.horizon
            _write_rates(curves, j, position, n_slots, rates)
            price = centre + spacing * interpolate(rates, KNOTS, need / left)
            price = paced[row, j] = min(max(price, -3 * spacing), cost + 3 * unit)
            free, spread = interpolate(KNOTS, rates, -centre / spacing), noise * np.sqrt(left)
            shown[0], shown[1] = 2 * position / n_slots - 1, 2 / np.sqrt(left)
            shown[2], shown[3] = 2 / np.sqrt(own[_SUMS] + 1), 4 * doubt / left
            shown[4], shown[5] = np.arcsinh((price - centre) / unit), np.arcsinh(price / unit) / 2
            shown[6] = np.arcsinh(min((cost - price) / unit, _HIGHEST_COST)) / 2 - 1
            shown[7] = np.arcsinh(need / noise) / 3
            shown[8] = np.arcsinh((need - left * rates[-1]) / spread) / 2
            shown[9] = np.arcsinh((need - left * free) / spread) / 2
            shown[10] = 3 * own[_ACTION]
            _write_rates(curves, j, position, np.floor(position) + 1, rates)
            expected = interpolate(KNOTS, rates, (min(max(price, 0.0), cost) - centre) / spacing)
            shown[PREVIEW], shown[PREVIEW + 1] = expected / noise, need / noise


@inlined
def _write_shifts(
    own: np.ndarray,
    exposure: float,
    requests: float,
    usual: np.ndarray,
    noise: float,
    unit: float,
    horizon: int,
    shown: np.ndarray,
) -> None:
    """Add the last request to the memory's sums, and write what they say. `unit` is in spacings.

    So many `requests` have passed since, counting other workers' and any that never came.
    """
    for knot in range(len(usual)):  # A slope everywhere, so that any exposure has a price.
        usual[knot] += 0.03 * noise / unit * KNOTS[knot]
    for span in range(len(_SPANS)):
        at, kept = _SUMS + 3 * span, 1 - 1 / max(_SPANS[span] * horizon, 3 + 3 * (3 - span))
        if own[_ACTED_AT] and requests > 0:
            own[at] = kept * own[at] + 1
            own[at + 1] = kept * own[at + 1] + own[_PRICE]
            gathered = (exposure - own[_EXPOSURE]) / requests
            own[at + 2] = kept * own[at + 2] + gathered - own[_FORECAST]
        price, surprise = own[at + 1] / max(own[at], 1.0), own[at + 2] / (own[at] + 3)
        behaved = interpolate(usual, KNOTS, interpolate(KNOTS, usual, price) + surprise)
        shown[_FIRST_SPAN + 2 * span] = np.arcsinh(2 * (behaved - price) / unit)
        shown[_FIRST_SPAN + 2 * span + 1] = np.arcsinh(surprise / noise * np.sqrt(own[at]) / 2)


@inlined
def offset_of(action: float, left: float) -> float:
    """An action's distance from the paced price, in units. The last requests need larger ones."""
    return np.sinh(3 * action) * (0.5 + 3 / np.sqrt(left))


@compiled
def note_actions(
    spec: ProblemSpec,
    curves: Curves,
    situation: Situation,
    paced: np.ndarray,
    actions: np.ndarray,
    memory: np.ndarray,
    prices: np.ndarray,
) -> None:
    """Write the `prices` that each constraint's action stands for, and remember them."""
    rates = np.empty(len(KNOTS))
    for row in range(len(prices)):
        position, left, _ = place_of(spec, curves, situation, row)
        for j in range(prices.shape[1]):
            own = memory[row, j * MEMORY : (j + 1) * MEMORY]
            price = paced[row, j] + curves.units[j] * offset_of(actions[row, j], left)
            price = prices[row, j] = min(max(price, 0.0), situation.cost[row, j])
            from_centre = min((price - curves.centres[j]) / curves.spacings[j], KNOTS[-2])
            _write_rates(curves, j, position, np.floor(position) + 1, rates)
            own[_EXPOSURE], own[_ACTION] = situation.exposure[row, j], actions[row, j]
            own[_FORECAST] = interpolate(KNOTS, rates, from_centre)
            own[_PRICE], own[_ACTED_AT] = from_centre, situation.step[row] + 1


@inlined
def _bonus_rate(spec: ProblemSpec) -> float:
    """The relevance that a sort gives for a price of 1: as between the top and the page's end."""
    last = min(spec.depth, len(spec.utility_weights) - 1)
    lost = spec.utility_weights[0] - spec.utility_weights[last]
    return (spec.exposure_weights[0] - spec.exposure_weights[last]) / lost if lost > 0 else 1.0


@inlined
def _add_relevance(spec: ProblemSpec, relevance: np.ndarray, keys: np.ndarray) -> None:
    """Turn each candidate's price, in `keys`, into its sort key."""
    scale, rate = utility_scale(spec, relevance), _bonus_rate(spec)
    for slot in range(len(keys)):
        score = relevance[slot]
        bonus = rate * keys[slot] * (score if spec.impact else 1.0)
        keys[slot] = scale * score + bonus if score > -np.inf else score


@inlined
def _write_keys(
    spec: ProblemSpec, situation: Situation, row: int, paced: np.ndarray, keys: np.ndarray
) -> Candidates:
    candidates, prices = candidates_of(situation, row), np.empty(paced.shape[1])
    for j in range(len(prices)):
        prices[j] = min(max(paced[row, j], 0.0), situation.cost[row, j])
    item_prices(candidates, prices, keys)
    _add_relevance(spec, candidates.relevance, keys)
    return candidates


@compiled
def add_preview(
    spec: ProblemSpec, curves: Curves, situation: Situation, paced: np.ndarray, features: np.ndarray
) -> None:
    """Complete the constraints' `features` with the exposure that the sort would give."""
    n, m = situation.relevance.shape[1], paced.shape[1]
    keys, exposure = np.empty(n), np.empty(m)
    page = np.empty(n if 4 * spec.depth > n else spec.depth, np.int64)
    for row in range(len(features)):
        candidates = _write_keys(spec, situation, row, paced, keys)
        if len(page) == n:
            sort_descending(keys, page)
        else:
            select_top(keys, page)
        measure(spec, candidates, page, exposure)
        for j in range(m):
            shown, gained = features[row, j], exposure[j] / curves.noises[j]
            shown[PREVIEW] = np.arcsinh(gained - shown[PREVIEW])
            shown[PREVIEW + 1] = np.arcsinh(shown[PREVIEW + 1] - gained) / 3
            for index in range(len(shown)):
                shown[index] = min(max(shown[index], -LARGEST_FEATURE), LARGEST_FEATURE)


@compiled
def write_item_features(
    spec: ProblemSpec,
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
        candidates = _write_keys(spec, situation, row, paced, keys)
        relevance, groups, _ = candidates
        scale, mean, count = utility_scale(spec, relevance), 0.0, 0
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
                max(abs(units[slot] * (relevance[slot] if spec.impact else 1.0)), 1e-30) / members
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
    spec: ProblemSpec,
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
        left = place_of(spec, curves, situation, row)[1]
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
        _add_relevance(spec, relevance, keys[row])
