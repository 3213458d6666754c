"""`lookahead`: play the ranking that maximises utility less the future loss of what it leaves.

`learning` builds the `forecast` of how exposure responds to prices, which the period so far then
corrects. `loss` prices what is left for later requests, and `search` picks the ranking.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np

from rankgym._core.checks import check_array, check_choice, check_number
from rankgym._core.jit import compiled, inlined, linked, record
from rankgym.controllers.base import Controller, Params, per_real_request
from rankgym.controllers.decisions import Adapter, Ranked
from rankgym.controllers.lookahead.forecast import (
    KNOTS,
    PRICES,
    Forecast,
    entries_of,
    first_entries,
    note_exposure,
    rate_at,
    slot_at,
)
from rankgym.controllers.lookahead.learning import learn_forecast
from rankgym.controllers.lookahead.letting_go import LettingGo
from rankgym.controllers.lookahead.loss import BANDS_SHAPE, Goal, loss_at, write_bands
from rankgym.controllers.lookahead.search import Stakes, search
from rankgym.controllers.tuning import uses_settings
from rankgym.situation import Situation, candidates_of, need
from rankgym.solvers.lists import NO_GROUP, Candidates
from rankgym.solvers.objective import ProblemSpec
from rankgym.tasks.task import Task
from rankgym.tasks.traffic import Outlook, outlook_of

_TINY = 1e-300
_MOST_IN_TURN = 32  # constraints whose feedback is noted at one request
_FIRST_SWEEPS = 8
_TOLERANCE = 1e-3  # in utility units, for each constraint


class Lookahead(Controller):
    """Weighs each ranking's utility against what the rest of the period will lose by it.

    Args:
        env: Gives the task to learn from.
        seed: For sampling the past requests.
        margin: Exposure kept in hand, in standard deviations of the last few requests' exposure.
        evidence: The z-score that a departure from the forecast must pass before it counts.
        use_dev: Whether to learn from dev as well as train. By default yes, except on a dev env.
        let_go: In a season, whether to stop paying for a group that costs more than it brings.
        patience: How many standard errors below 0 its worth must be for that. Tuned on dev.
    """

    defaults = {"margin": 0.8, "evidence": 2.0, "use_dev": True}

    def defaults_for(self, env: Any, given: Params) -> Params:
        # Scored on dev, it must not have learned from dev.
        defaults = super().defaults_for(env, given) | {"use_dev": env.options.split != "dev"}
        if env.problem.season:
            defaults |= {"let_go": True} | ({"patience": None} if given.get("let_go", True) else {})
        return defaults

    def adapter_candidates(self, task: Task) -> list[list[Params]]:
        patience = [{"patience": each} for each in (0.5, -0.5, 0.0, 1.0, 2.0)]
        return super().adapter_candidates(task) + ([patience] if self.params.get("let_go") else [])

    def make_adapters(self) -> list[Adapter]:
        adapters = super().make_adapters()
        if self.params.get("let_go"):
            units, patience = self.learned["price_units"], float(self.params["patience"])
            adapters.append(LettingGo(units, patience, self.problem.season))
        return adapters

    def check_params(self) -> None:
        check_number("margin", self.params["margin"])
        check_number("evidence", self.params["evidence"])
        check_choice("use_dev", self.params["use_dev"], (True, False))
        check_choice("let_go", self.params.get("let_go", True), (True, False))
        check_array("patience", self.params.get("patience") or 0, ())

    @uses_settings("use_dev")
    def learn(self, task: Task) -> dict[str, np.ndarray]:
        splits = ("train", "dev") if self.params["use_dev"] else ("train",)
        return learn_forecast(task, splits, self.rng)._asdict()

    def check_learned(self) -> None:
        learned, m, knots = self.learned, self.problem.n_constraints, len(KNOTS)
        effects = np.shape(learned["feels"])[-1]
        shapes_and_floors: dict[str, Any] = {
            "base_prices": ((m,), 0),
            "price_units": ((m,), _TINY),
            "utility_units": ((m,), 0),
            "to_come": ((None, m, knots), -np.inf),
            "deviations": ((m, knots), 0),
            "responsive": ((m, 2), -np.inf),
            "feels": ((m, effects), -np.inf),
            "exerts": ((m, effects), -np.inf),
            "usual_requests": ((7, 24), _TINY),
            "dispersions": ((2,), _TINY),
        }
        for name, (shape, floor) in shapes_and_floors.items():
            learned[name] = check_array(name, learned[name], shape, floor)
        if len(learned["to_come"]) < 2:
            raise ValueError("to_come has no slot of time")

    def at_full_traffic(self) -> Self:
        learned = per_real_request(self, "to_come", "deviations", "utility_units")
        return super().at_full_traffic().changed(learned=learned)

    def first_memory(self) -> np.ndarray:
        return first_entries(self.learned["base_prices"]).view(float)

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        situation = self.checked(situation, memory)
        rankings = np.empty(situation.relevance.shape, np.int64)
        _rank(self.problem.spec, self.forecast, *self.caution, situation, memory, rankings)
        return Ranked(rankings, memory[:, PRICES])

    @cached_property
    def forecast(self) -> Forecast:
        """What it has learned, as kernels take it."""
        return record(Forecast(*(self.learned[name] for name in Forecast._fields)))

    @property
    def caution(self) -> tuple[float, float]:
        """Its `margin` and its `evidence`."""
        return float(self.params["margin"]), float(self.params["evidence"])


@compiled
def _rank(
    spec: ProblemSpec,
    forecast: Forecast,
    margin: float,
    evidence: float,
    situation: Situation,
    memory: np.ndarray,
    rankings: np.ndarray,
) -> None:
    for row in range(len(rankings)):
        candidates, stakes = plan_request(spec, forecast, margin, evidence, situation, memory, row)
        search(spec, candidates, stakes, rankings[row])


@inlined
def plan_request(
    spec: ProblemSpec,
    forecast: Forecast,
    margin: float,
    evidence: float,
    situation: Situation,
    memory: np.ndarray,
    row: int,
) -> tuple[Candidates, Stakes]:
    """Note the feedback in one episode's `memory`, and plan its prices: all that `search` needs."""
    m, horizon = len(forecast.base_prices), spec.horizon
    needs, stride = np.empty(m), (m + _MOST_IN_TURN - 1) // _MOST_IN_TURN
    outlook = outlook_of(spec, forecast.usual_requests, forecast.dispersions, situation, row)
    entries, turn = entries_of(memory[row]), situation.step[row] % stride
    slot, _ = slot_at(forecast, max(outlook.now - (stride + 1) / 2 / horizon, 0.0))
    for j in range(turn, m, stride):
        exposure = situation.exposure[row, j]
        note_exposure(forecast, entries, j, slot, outlook.seen, horizon, exposure, evidence)
    in_play, candidates = _narrow(candidates_of(situation, row), turn, m, stride)
    for j in in_play:
        needs[j] = need(spec, situation, row, j, 1.0)
    cost = situation.cost[row]
    return candidates, _plan(spec, forecast, outlook, entries, margin, in_play, needs, cost)


@linked
def _narrow(
    candidates: Candidates, turn: int, m: int, stride: int
) -> tuple[np.ndarray, Candidates]:
    """The constraints in play, and the candidates with their groups as indices into those.

    In play are those whose turn it is, and those of this request. No other can change its ranking.
    """
    groups = candidates.groups
    in_play, index_of = np.empty(m, np.int64), np.empty(m, np.int64)
    renumbered, count = np.empty(groups.shape, np.int32), 0
    for j in range(m):
        index_of[j] = NO_GROUP
    for j in range(turn, m, stride):
        in_play[count], index_of[j] = j, count
        count += 1
    if stride == 1:
        return in_play, candidates
    for slot in range(len(groups)):
        for entry in range(groups.shape[1]):
            j = groups[slot, entry]
            if j != NO_GROUP and index_of[j] == NO_GROUP:
                in_play[count], index_of[j] = j, count
                count += 1
            renumbered[slot, entry] = NO_GROUP if j == NO_GROUP else index_of[j]
    return in_play[:count], Candidates(candidates.relevance, renumbered, candidates.weights)


@linked
def _plan(
    spec: ProblemSpec,
    forecast: Forecast,
    outlook: Outlook,
    entries: np.ndarray,
    margin: float,
    in_play: np.ndarray,
    need: np.ndarray,
    cost: np.ndarray,
) -> Stakes:
    """Set the prices in play one after another, each with the others held."""
    units, feels, exerts = forecast.price_units, forecast.feels, forecast.exerts
    count = len(in_play)
    bands, scratch = np.empty((count, *BANDS_SHAPE)), np.empty((4, count))
    needs, costs, prices, intercepts = scratch[0], scratch[1], scratch[2], scratch[3]
    common = np.empty(feels.shape[1])
    for effect in range(len(common)):
        total = 0.0
        for j in range(len(entries)):
            total += exerts[j, effect] * entries[j].move
        common[effect] = total
    slot, _ = slot_at(forecast, outlook.now)
    tolerance = 0.0
    for _ in range(_FIRST_SWEEPS if outlook.seen == 0 else 1):
        tolerance = 0.0
        for index in range(count):
            j, from_others = in_play[index], 0.0
            entry, growth = entries[j], spec.usual_growth[j] / spec.horizon
            for effect in range(len(common)):
                from_others += feels[j, effect] * (common[effect] - exerts[j, effect] * entry.move)
            goal = Goal(need[j], growth, cost[j], from_others + entry.shift)
            write_bands(forecast, outlook, j, goal, margin, bands[index])
            expected = rate_at(forecast.to_come, slot, j, entry.played + entry.shift)
            loss, price = loss_at(bands, index, need[j] - expected)
            needs[index], costs[index], prices[index] = need[j], cost[j], price
            intercepts[index] = loss + price * expected
            tolerance += _TOLERANCE * forecast.utility_units[j] * min(cost[j] / units[j], 1.0)

            from_base = (price - forecast.base_prices[j]) / units[j]
            move = _as_felt(forecast.responsive, j, from_base, goal.offset)
            for effect in range(len(common)):
                common[effect] += exerts[j, effect] * (move - entry.move)
            entry.price, entry.move, entry.played = price, move, from_base + from_others
    return Stakes(bands, needs, costs, prices, intercepts, tolerance)


@inlined
def _as_felt(responsive: np.ndarray, j: int, move: float, offset: float) -> float:
    """A price's `move`, less the part past the range in which it takes more from the others."""
    idle = move + offset - min(max(move + offset, responsive[j, 0]), responsive[j, 1])
    return move - min(max(idle, min(move, 0.0)), max(move, 0.0))
