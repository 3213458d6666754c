"""`logged`: the rankings that the platform really showed, from the data's position column."""

import numpy as np

from rankgym.controllers.replay import Replay
from rankgym.envs.rollout import Rollout
from rankgym.observations import Situation
from rankgym.tasks.task import Task


class Logged(Replay):
    def learn(self, task: Task) -> dict[str, np.ndarray]:
        if not task.logged:
            raise ValueError("'logged' needs a long table with a position column")
        for split, contexts in task.splits.items():
            _logged_rankings(task, split, np.arange(len(contexts)))
        return {}

    def outcome(self, task: Task, split: str, rows: np.ndarray) -> Rollout:
        if task is not self.env.task:
            self.learn(task)
        shown, places = np.unique(rows, return_inverse=True)
        rankings = _logged_rankings(task, split, shown)
        utility, exposure = task.problem.measure(task.splits[split][shown], rankings)
        return Rollout(utility[places], exposure[places], np.full(exposure[places].shape, np.nan))

    def decide(self, situation: Situation, memory: np.ndarray) -> np.ndarray:
        rows = self.episode_rows(situation)[situation.step]
        return _logged_rankings(self.env.task, self.env.options.split, rows)


def _logged_rankings(task: Task, split: str, rows: np.ndarray) -> np.ndarray:
    available = task.splits[split][rows] > -np.inf
    positions = np.where(available, task.logged[split][rows], np.nan)
    if (positions < 0).any():
        raise ValueError("the log has negative positions; leave them empty for items not shown")
    rankings = np.argsort(positions, kind="stable")
    known = np.isfinite(positions).sum(axis=1)
    short = known < np.minimum(available.sum(axis=1), task.problem.rules.depth)
    if short.any():
        raise ValueError(
            f"{short.sum():,} contexts log as few as {known[short].min()} positions, so the rest "
            "of their rankings is unknown; set cutoff to the number of positions shown"
        )
    if (tied := (np.diff(np.take_along_axis(positions, rankings, 1)) == 0).any(axis=1)).any():
        raise ValueError(f"{tied.sum():,} contexts log two items at one position")
    return rankings
