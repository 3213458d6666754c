"""`informed`: `lookahead`, told how the world reacts. It sees no more of an episode than others.

Each law only changes what a ranking is worth. Under churn, a unit of utility also keeps the rest
of the visit, so it counts `1 + c V / ideal` times. Under fatigue, an item's weight now wears it
later, which costs about its usual wear once more.

It learns its forecast from what it met, in those terms, while it played past episodes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rankgym._core.checks import check_number
from rankgym._core.jit import compiled, linked
from rankgym.controllers.decisions import Adapter, Ranked
from rankgym.controllers.lookahead import Lookahead, plan_request
from rankgym.controllers.lookahead.forecast import PRICES, Forecast
from rankgym.controllers.lookahead.learning import learn_forecast
from rankgym.controllers.lookahead.loss import divide_loss
from rankgym.controllers.lookahead.search import search
from rankgym.controllers.rollout import Stepper, on_situations, play
from rankgym.controllers.tuning import Params, uses_settings
from rankgym.envs.aids import Aids
from rankgym.envs.episodes import distinct_episodes, draw_episodes
from rankgym.envs.options import EnvOptions
from rankgym.envs.tokens import MOST_REMEMBERED
from rankgym.situation import Situation, share_done
from rankgym.solvers.churn import best_worth
from rankgym.solvers.lists import Candidates
from rankgym.solvers.objective import ProblemSpec, sorted_sum
from rankgym.tasks.task import Task

_ROUNDS, _EPISODES, _CELLS, _MOST_PLANNED = 2, 64, 4_000_000, 4
_HASTE, _RELIEF = 3.5, 0.45  # chosen on the dev split of `Fatigue`
_WEAR_SO_FAR = np.dtype((np.record, [("item", float), ("total", float), ("weight", float)]))


class Informed(Lookahead):
    """Paces as `lookahead` does, and weighs each page by what it does to later requests.

    Args:
        env: Gives the task to learn from, with its law.
        seed: For sampling the past requests.
        foresight: What the rest of a visit, or the later wear, counts for: 1 is its estimate.
            Under fatigue it is tuned on dev if left out.
        margin: As for `lookahead`.
        evidence: As for `lookahead`.
        use_dev: As for `lookahead`.
    """

    defaults = {**Lookahead.defaults, "foresight": 1.0}
    privileged = True
    _note: Callable[[np.ndarray, np.ndarray], None] | None = None  # the scores and their worth

    def defaults_for(self, env: Any, given: Params) -> Params:
        # The last visits may all be costly, or end early, so it keeps more in hand.
        churn = {"margin": 2.2, "evidence": 3.0} if env.problem.churn else {}
        clicks = {"correction": True} if env.problem.clicks and env.problem.reacts else {}
        fatigue = {"foresight": None} if env.problem.fatigue else {}
        return super().defaults_for(env, clicks | given) | churn | clicks | fatigue

    def candidates(self, task: Task) -> list[Params]:
        """Items that recover quickly are best shown in turns, which leaves little later wear."""
        return [{"foresight": each} for each in (1.0, 0.6, 0.3, 0.0)]

    def make_adapters(self) -> list[Adapter]:
        problem, law = self.problem, (self.params["foresight"], self.learned["recovery"])
        capacity = MOST_REMEMBERED if problem.listed else problem.n_items
        later_wear = [_LaterWear(float(law[0]), float(law[1]), capacity)] * problem.fatigue
        return [*super().make_adapters(), *later_wear]

    def check_params(self) -> None:
        super().check_params()
        check_number("foresight", self.params["foresight"])

    def stored(self) -> Any:
        raise ValueError("informed is told a simulated law, so it cannot be saved or run live")

    @uses_settings("use_dev", "foresight")
    def learn(self, task: Task) -> dict[str, Any]:
        learned = {"visit_rest": _visit_rest(task), "recovery": task.recovery} | super().learn(task)
        for _ in range(_ROUNDS if task.problem.reacts else 0):
            met, prices, worth = self.changed(learned=learned)._warm_up(task)
            learned |= learn_forecast(met, ("train",), self.rng, prices, worth)._asdict()
        return learned

    def decide(self, situation: Situation, memory: np.ndarray) -> Ranked:
        situation, spec = self.checked(situation, memory), self.problem.spec
        rankings, worth = np.empty(situation.relevance.shape, np.int64), np.empty(len(memory))
        rest = self.params["foresight"] * self.learned["visit_rest"]
        _rank(spec, self.forecast, *self.caution, rest, situation, memory, worth, rankings)
        if self._note:
            self._note(situation.relevance, worth)
        return Ranked(rankings, memory[:, PRICES])

    def _warm_up(self, task: Task) -> tuple[Task, np.ndarray, np.ndarray]:
        """Play train episodes: the plain task that they amount to, its usual prices, its worth."""
        problem = task.problem
        count = int(np.clip(_CELLS // (problem.horizon * problem.n_items), 1, _EPISODES))
        count = distinct_episodes(task, "train", False, count)
        episodes = draw_episodes(task, "train", False, count, 0)
        starts = np.cumsum([0, *(len(episode.rows) for episode in episodes)])
        # A request that never comes keeps no candidate.
        scores, worth = np.full((starts[-1], problem.n_items), -np.inf), np.ones(starts[-1])

        def player(batch: list[int]) -> Stepper:
            def step(aids: Aids) -> np.ndarray | None:
                world = aids.dynamics.world

                def note(own_scores: np.ndarray, own_worth: np.ndarray) -> None:
                    running = ~world.over
                    places = (starts[batch] + world.steps)[running]
                    scores[places], worth[places] = own_scores[running], own_worth[running]

                noting._note = note
                return decide(aids)

            noting = self.changed()
            decide = on_situations(noting, np.tile(self.blank_memory(), (len(batch), 1)), None)
            return step

        played = play(task, EnvOptions(action="ranking"), episodes, player, len(episodes))
        requests = task.requests["train"].take(np.concatenate([each.rows for each in episodes]))
        listed = np.arange(problem.n_items) < np.diff(requests.starts)[:, None]
        requests = replace(requests, scores=scores[listed], periods=starts)
        if problem.calendar and problem.churn:  # There, traffic is the requests that come.
            came = np.flatnonzero(np.concatenate([each.came for each in played]))
            requests = replace(requests.take(came), periods=np.searchsorted(came, starts))
            worth = worth[came]
        met = replace(task, requests={"train": requests}, temporal=True).without_reactions
        prices: Any = [each.prices for each in played]
        return met, np.nanmedian(np.vstack(prices), axis=0), worth


def _visit_rest(task: Task) -> np.ndarray:
    """By the requests that a visit has had: how many usually follow the current one."""
    if not task.problem.churn:
        return np.zeros(1)
    starts = task.period_starts("train") if task.temporal else [0, task.problem.horizon]
    periods = map(np.arange, starts[:-1], starts[1:])
    so_far = np.concatenate([task.visits("train", rows)[1] for rows in periods])
    reached = np.bincount(so_far)
    return reached[::-1].cumsum()[::-1] / reached - 1


class _LaterWear(NamedTuple):
    """Takes from each item's relevance the wear that showing it now will cost later.

    That is its usual wear: the mean so far, less a part of the current wear's excess, since an item
    that is more worn than usual will be shown less.
    """

    foresight: float
    recovery: float
    capacity: int  # An item takes the place of any other that has the same index modulo this.

    def first_memory(self) -> np.ndarray:
        return np.zeros(self.capacity, _WEAR_SO_FAR).view(float)

    def adapt(self, spec: ProblemSpec, situation: Situation, memory: np.ndarray) -> None:
        _take_later_wear(spec, self.foresight, self.recovery, situation, memory)


@compiled
def _take_later_wear(
    spec: ProblemSpec, foresight: float, recovery: float, situation: Situation, memory: np.ndarray
) -> None:
    for row in range(len(memory)):
        entries, items = memory[row].view(_WEAR_SO_FAR), situation.items[row % len(situation.items)]
        left = max(1 - share_done(spec, situation, row, 1.0), 0.0) * spec.horizon
        # Wear builds up at the start, and counts for less at the end.
        built_up = 1 - (1 - recovery) ** (_HASTE * situation.step[row] + 1)
        counts = foresight * (1 - (1 - recovery) ** (_HASTE * left))
        for slot in range(len(items)):
            entry, wear = entries[items[slot] % len(entries)], situation.wear[row, slot]
            if items[slot] >= 0:
                if entry.item != items[slot]:
                    entry.item, entry.total, entry.weight = items[slot], 0.0, 0.0
                entry.total, entry.weight = entry.total + wear, entry.weight + built_up
                usual = entry.total / entry.weight
                situation.relevance[row, slot] -= counts * (usual - _RELIEF * (wear - usual))


@compiled
def _rank(
    spec: ProblemSpec,
    forecast: Forecast,
    margin: float,
    evidence: float,
    visit_rest: np.ndarray,
    situation: Situation,
    memory: np.ndarray,
    worth: np.ndarray,
    rankings: np.ndarray,
) -> None:
    for row in range(len(rankings)):
        candidates, stakes = plan_request(spec, forecast, margin, evidence, situation, memory, row)
        ideal = sorted_sum(candidates.relevance, spec.utility_weights, spec.depth)
        ideal = np.sign(ideal) / spec.sample_rate if spec.normalised else ideal
        churn, step = situation.churn[row], min(situation.visit_step[row], len(visit_rest) - 1)
        rest = _visit_value(spec, candidates, stakes.prices, churn, ideal, visit_rest[step])
        worth[row] = best_worth(spec, candidates, stakes.prices, churn, ideal, rest)[0]
        divide_loss(stakes.bands, worth[row])
        for j in range(len(stakes.need)):
            stakes.cost[j] /= worth[row]
            stakes.prices[j] /= worth[row]
            stakes.intercepts[j] /= worth[row]
        search(spec, candidates, stakes, rankings[row])


@linked
def _visit_value(
    spec: ProblemSpec,
    candidates: Candidates,
    prices: np.ndarray,
    churn: float,
    ideal: float,
    requests: float,
) -> float:
    """V, for so many more `requests` like this one. Past a few, each adds what the last one did."""
    value, added, planned = 0.0, 0.0, min(int(np.ceil(requests)), _MOST_PLANNED) if churn else 0
    for _ in range(planned):
        added = best_worth(spec, candidates, prices, churn, ideal, value)[1] - value
        value += added
    return value + (requests - planned) * added
