"""Each constraint's features, from the situation and from what its past prices brought.

Its *paced price* is the one at which its curve gathers just what it still needs. Its *shift* is how
much higher a price its exposure has behaved as if it had. Prices are in its `units`, and exposure
in its `noises`, so the features mean the same for any constraint of any task.
"""

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.features.curves import KNOTS, Curves
from rankgym.situations.situation import Situation
from rankgym.solvers.rules import Rules
from rankgym.tasks.traffic import outlook_of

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
_HAS_ACTED, _EXPOSURE, _FORECAST, _PRICE, _ACTION, _SUMS = range(6)
MEMORY = _SUMS + 3 * len(_SPANS)


@inlined
def _interpolate(along: np.ndarray, values: np.ndarray, at: float) -> float:
    index = 0
    for knot in range(1, len(along) - 1):
        index += along[knot] <= at
    width = along[index + 1] - along[index]
    share = min(max((at - along[index]) / width, 0.0), 1.0) if width > 0 else 1.0
    return values[index] + share * (values[index + 1] - values[index])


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
def place_of(rules: Rules, curves: Curves, situation: Situation, row: int) -> tuple[float, ...]:
    """The slot position; the requests left with this one, and their standard deviation."""
    outlook = outlook_of(rules, curves.usual_requests, curves.dispersions, situation, row)
    position = min(outlook.now + 1e-9, 1 - 1e-6) * (len(curves.to_come) - 1)
    return position, outlook.left + 1, np.sqrt(outlook.variance)


@compiled
def write_features(
    rules: Rules,
    curves: Curves,
    situation: Situation,
    memory: np.ndarray,
    features: np.ndarray,
    paced: np.ndarray,
) -> None:
    """Note what the last request brought, and write `features (B, m, F)` and the `paced` prices.

    The two features about this request hold the forecast and the need, for `add_preview`.
    """
    n_slots, rates, usual = (
        float(len(curves.to_come) - 1),
        np.empty(len(KNOTS)),
        np.empty(len(KNOTS)),
    )
    for row in range(len(features)):
        position, left, doubt = place_of(rules, curves, situation, row)
        for j in range(features.shape[1]):
            own, shown = memory[row, j * MEMORY : (j + 1) * MEMORY], features[row, j]
            centre, spacing = curves.centres[j], curves.spacings[j]
            noise, unit = curves.noises[j], curves.units[j]
            exposure, cost = situation.exposure[row, j], situation.cost[row, j]
            _write_rates(curves, j, 0.0, n_slots, usual)
            _write_shifts(own, exposure, usual, noise, unit / spacing, rules.horizon, shown)

            need = situation.targets[row, j] - exposure
            need += rules.usual_growth[j] * (left - 1) / rules.horizon
            _write_rates(curves, j, position, n_slots, rates)
            price = centre + spacing * _interpolate(rates, KNOTS, need / left)
            price = paced[row, j] = min(max(price, -3 * spacing), cost + 3 * unit)
            free, spread = _interpolate(KNOTS, rates, -centre / spacing), noise * np.sqrt(left)
            shown[0], shown[1] = 2 * position / n_slots - 1, 2 / np.sqrt(left)
            shown[2], shown[3] = 2 / np.sqrt(own[_SUMS] + 1), 4 * doubt / left
            shown[4], shown[5] = np.arcsinh((price - centre) / unit), np.arcsinh(price / unit) / 2
            shown[6] = np.arcsinh(min((cost - price) / unit, _HIGHEST_COST)) / 2 - 1
            shown[7] = np.arcsinh(need / noise) / 3
            shown[8] = np.arcsinh((need - left * rates[-1]) / spread) / 2
            shown[9] = np.arcsinh((need - left * free) / spread) / 2
            shown[10] = 3 * own[_ACTION]
            _write_rates(curves, j, position, np.floor(position) + 1, rates)
            expected = _interpolate(KNOTS, rates, (min(max(price, 0.0), cost) - centre) / spacing)
            shown[PREVIEW], shown[PREVIEW + 1] = expected / noise, need / noise


@inlined
def _write_shifts(
    own: np.ndarray,
    exposure: float,
    usual: np.ndarray,
    noise: float,
    unit: float,
    horizon: int,
    shown: np.ndarray,
) -> None:
    """Add the last request to the memory's sums, and write what they say. `unit` is in spacings."""
    for knot in range(len(usual)):  # A slope everywhere, so that any exposure has a price.
        usual[knot] += 0.03 * noise / unit * KNOTS[knot]
    for span in range(len(_SPANS)):
        at, kept = _SUMS + 3 * span, 1 - 1 / max(_SPANS[span] * horizon, 3 + 3 * (3 - span))
        if own[_HAS_ACTED]:
            own[at] = kept * own[at] + 1
            own[at + 1] = kept * own[at + 1] + own[_PRICE]
            own[at + 2] = kept * own[at + 2] + exposure - own[_EXPOSURE] - own[_FORECAST]
        price, surprise = own[at + 1] / max(own[at], 1.0), own[at + 2] / (own[at] + 3)
        behaved = _interpolate(usual, KNOTS, _interpolate(KNOTS, usual, price) + surprise)
        shown[_FIRST_SPAN + 2 * span] = np.arcsinh(2 * (behaved - price) / unit)
        shown[_FIRST_SPAN + 2 * span + 1] = np.arcsinh(surprise / noise * np.sqrt(own[at]) / 2)


@inlined
def offset_of(action: float, left: float) -> float:
    """An action's distance from the paced price, in units. The last requests need larger ones."""
    return np.sinh(3 * action) * (0.5 + 3 / np.sqrt(left))


@compiled
def note_actions(
    rules: Rules,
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
        position, left, _ = place_of(rules, curves, situation, row)
        for j in range(prices.shape[1]):
            own = memory[row, j * MEMORY : (j + 1) * MEMORY]
            price = paced[row, j] + curves.units[j] * offset_of(actions[row, j], left)
            price = prices[row, j] = min(max(price, 0.0), situation.cost[row, j])
            from_centre = min((price - curves.centres[j]) / curves.spacings[j], KNOTS[-2])
            _write_rates(curves, j, position, np.floor(position) + 1, rates)
            own[_EXPOSURE], own[_ACTION] = situation.exposure[row, j], actions[row, j]
            own[_FORECAST] = _interpolate(KNOTS, rates, from_centre)
            own[_PRICE], own[_HAS_ACTED] = from_centre, 1.0
