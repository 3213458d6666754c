"""`oracle`: sees the whole episode, and solves it exactly over lotteries."""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np

from rankgym.controllers.actions import Lottery
from rankgym.controllers.replay import Replay
from rankgym.envs.rollout import Rollout
from rankgym.observations import Situation
from rankgym.solvers.members import write_members
from rankgym.solvers.plan import Plan
from rankgym.tasks.task import Task

_LARGEST_GAP = 1e-6
# By task, then by split and set of rows: every policy's regret needs the same optimum.
_SOLVED: WeakKeyDictionary[Task, dict[tuple[str, bytes], Rollout]] = WeakKeyDictionary()


class Oracle(Replay):
    priced = True
    _rows = np.empty(0)

    def outcome(self, task: Task, split: str, rows: np.ndarray) -> Rollout:
        return optimum(task, split, rows)

    def decide(self, situation: Situation, memory: np.ndarray) -> Lottery:
        rows, step = self.episode_rows(situation), situation.step[0]
        # In mid-episode the last rows tell episodes apart, and comparing all would be quadratic.
        compared = slice(-32 if step else 0, None)
        if not np.array_equal(rows[compared], self._rows[compared]):
            self._rows = rows.copy()
            self._plan = _solve(self.env.task, self.env.options.split, rows)
            _, exposure = self._plan.outcome
            self._to_go = exposure.sum(axis=0) - exposure.cumsum(axis=0)
        prices, probabilities = self._plan.lottery(step)
        need = self.problem.targets - situation.exposure[0] - self._to_go[step]
        rankings = np.empty((len(prices), self.problem.n_items), np.int64)
        chances, relevance = np.empty(len(prices)), self._plan.contexts[step]
        write_members(self.problem.rules, relevance, need, prices, probabilities, rankings, chances)
        memory[:] = self._plan.prices
        return Lottery(rankings[None], chances[None])


def optimum(task: Task, split: str, rows: np.ndarray) -> Rollout:
    """The oracle's expected trace on each episode. Their order does not change its plan."""
    solved, traces = _SOLVED.setdefault(task, {}), []
    for episode in rows:
        order = np.argsort(episode)
        key = split, hashlib.sha256(episode[order].astype(np.int64).data).digest()
        if key not in solved:
            plan = _solve(task, split, episode[order])
            solved[key] = Rollout(*plan.outcome, np.tile(plan.prices, (len(episode), 1)))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        traces.append([part[places] for part in solved[key]])
    return Rollout(*map(np.array, zip(*traces, strict=True)))


def _solve(task: Task, split: str, rows: np.ndarray) -> Plan:
    plan = task.plan(task.splits[split][rows])
    utility, _ = plan.outcome
    if plan.gap > _LARGEST_GAP * (
        np.abs(utility).sum() + plan.prices @ np.abs(task.problem.targets)
    ):
        raise ArithmeticError(f"the oracle could not certify its optimum: the gap is {plan.gap:g}")
    return plan
