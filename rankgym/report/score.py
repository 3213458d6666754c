"""One score across tasks: the geometric mean of a policy's regret over the reference's."""

import numpy as np
import pandas as pd

from rankgym.benchmark.published import published_name
from rankgym.benchmark.suites import SUITES, read_suite

REFERENCE = "myopic"
LEAST_RATIO = 1e-4  # Else no regret on one task would hide all the others.


def scores(board: pd.DataFrame) -> pd.DataFrame:
    """A row for each set of tasks and each policy that played all of them, by rising score.

    Args:
        board: A leaderboard with one cost for each task.
    """
    names = set(board["policy"])
    reference = published_name(REFERENCE) if published_name(REFERENCE) in names else REFERENCE
    units = board[(board["policy"] == reference) & (board["regret"] > 0)].set_index("task")
    rows = []
    for label, tasks in _task_sets(list(units.index)).items():
        played = board[board["task"].isin(tasks) & ~board["is_oracle"]]
        found = [
            {"suite": label, "tasks": ", ".join(tasks), "policy": policy}
            | score_of(table.set_index("task"), units["regret"][tasks])
            for policy, table in played.groupby("policy", sort=False)
            if len(table) == len(tasks)
        ]
        rows += sorted(found, key=lambda row: row["score"])
    return pd.DataFrame(
        rows, columns=["suite", "tasks", "policy", "score", "score_low", "score_high"]
    )


def score_of(rows: pd.DataFrame, units: pd.Series) -> dict[str, float]:
    """One policy's score and its 95% interval, from its leaderboard `rows` by task.

    The reference's regrets, the `units`, count as constants. Tasks are independent, so the
    margins of the logarithms add in squares. A task with one episode adds only its seeds' margin.
    """
    regrets = np.maximum(rows["regret"], LEAST_RATIO * units)
    margins = (rows["regret_high"] - rows["regret"]).fillna(rows["seed_margin"])
    score = np.exp(np.log(regrets / units).mean())
    factor = np.exp(np.linalg.norm(margins / regrets) / len(units))
    return {"score": score, "score_low": score / factor, "score_high": score * factor}


def _task_sets(tasks: list[str]) -> dict[str, list[str]]:
    """Each suite's share of the `tasks`; or all of them, if that does not give two together."""
    sets = {}
    for name in SUITES:
        whole = read_suite(name)["tasks"]
        if len(part := [task for task in whole if task in tasks]) > 1:
            sets[name if part == whole else f"{name}, {len(part)} of {len(whole)}"] = part
    return sets or ({f"{len(tasks)} tasks": tasks} if len(tasks) > 1 else {})
