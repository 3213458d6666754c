"""One score across tasks. `docs/protocol.md` gives its formula."""

import numpy as np
import pandas as pd

from rankgym.evaluation.benchmark.published import published_name
from rankgym.evaluation.benchmark.suites import SUITES, UNSCORED, read_suite
from rankgym.evaluation.report.breaches import all_breaches, marked
from rankgym.evaluation.report.leaderboard import interval_text, track_of

REFERENCE = "myopic"
MEANING = f"regret as a share of {REFERENCE}'s, in the geometric mean"
_NEGLIGIBLE = 1e-3  # of the oracle's objective
_COLUMNS = ["suite", "tasks", "policy", "score", "score_low", "score_high"]
_COLUMNS += ["track", "is_entrant", "breaches"]


def scores(board: pd.DataFrame) -> pd.DataFrame:
    """A row for each set of tasks and each policy that played all of them, by rising score.

    Args:
        board: A leaderboard with one cost for each task.
    """
    names = set(board["policy"])
    name = published_name(REFERENCE) if published_name(REFERENCE) in names else REFERENCE
    is_scored = (board["optimum"].abs() > 0) & ~board["task"].isin(UNSCORED)
    reference = board[(board["policy"] == name) & is_scored].set_index("task")
    rows = []
    for label, tasks in _task_sets(reference).items():
        played = board[board["task"].isin(tasks) & ~board["is_oracle"]]
        found = [
            {"suite": label, "tasks": ", ".join(tasks), "policy": policy}
            | score_of(table.set_index("task"), reference.loc[tasks])
            | {"track": track_of(table), "is_entrant": table["is_entrant"].any()}
            | {"breaches": all_breaches(table)}
            for policy, table in played.groupby("policy", sort=False)
            if len(table) == len(tasks)
        ]
        rows += sorted(found, key=lambda row: row["score"])
    return pd.DataFrame(rows, columns=_COLUMNS)


def score_of(rows: pd.DataFrame, reference: pd.DataFrame) -> dict[str, float]:
    """One policy's score and its 95% interval, from its leaderboard `rows` by task.

    The `reference`'s rows count as constants. Tasks are independent, so the margins of the
    logarithms add in squares. A task with one episode adds only its seeds' margin.
    """
    negligible = _NEGLIGIBLE * reference["optimum"].abs()
    own, unit = (each["regret"].clip(lower=0) + negligible for each in (rows, reference))
    margins = (rows["regret_high"] - rows["regret"]).fillna(rows["seed_margin"])
    score = np.exp(np.log(own / unit).mean())
    factor = np.exp(np.linalg.norm(margins / own) / len(unit))
    return {"score": score, "score_low": score / factor, "score_high": score * factor}


def readable_scores(scored: pd.DataFrame) -> pd.DataFrame:
    """The `scores` of one set of tasks, as text."""
    return pd.DataFrame(
        {"policy": marked(row), "track": row["track"], "score": interval_text(row, "score")}
        for _, row in scored.iterrows()
    )


def _task_sets(reference: pd.DataFrame) -> dict[str, list[str]]:
    """Each suite's share of its tasks; or all of them, if that does not give two together."""
    tasks, labels = list(reference.index), dict[tuple[str, ...], str]()
    for name in SUITES:
        whole = [task for task in read_suite(name)["tasks"] if task not in UNSCORED]
        own = tuple(task for task in whole if reference["in_suite"].get(task))
        share = f", {len(own)} of {len(whole)}" if len(own) < len(whole) else ""
        labels.setdefault(own, name + share)
    sets = {
        label: list(part)
        for part, label in labels.items()
        if len(part) > 1 and not any(set(part) < set(other) for other in labels)
    }
    return sets or ({f"{len(tasks)} tasks": tasks} if len(tasks) > 1 else {})
