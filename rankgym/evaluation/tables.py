"""What was played, as tables: by episode, by group and by step."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rankgym._core.calendars import as_moment
from rankgym._core.progress import progress
from rankgym.controllers.rollout import objectives
from rankgym.envs.episodes import Episode, targets_of
from rankgym.envs.optimum import Played, optimum
from rankgym.solvers.lists import select
from rankgym.solvers.objective import is_met, shortfall
from rankgym.solvers.response import ideal_dcgs
from rankgym.tasks.task import Task

_CURVE_POINTS, _TRACE_CELLS = 100, 10_000_000


def episode_table(
    task: Task, split: str, episodes: Sequence[Episode], played: Sequence[Played]
) -> pd.DataFrame:
    problem = task.problem
    best = [optimum(task, split, each) for each in progress(episodes, "the oracle", "episode")]
    gaps = np.array([result.gap for result in best])
    objective = objectives(task, split, episodes, played)
    gathered = np.array([result.gathered for result in played])
    targets = targets_of(task, split, episodes)
    unmet, met = shortfall(targets, gathered).sum(axis=1), is_met(targets, gathered)
    columns: dict[str, Any] = {"episode": np.arange(len(episodes))}
    if problem.calendar:
        columns["period"] = _starts(task, split, [episode.rows for episode in episodes])
        columns["requests"] = [len(episode.rows) for episode in episodes]
    columns |= {
        "objective": objective,
        "utility": [result.utility.sum() for result in played],
        "ndcg": _mean_ndcg(task, split, episodes, played),
        "violation": unmet.sum(axis=1),
        "regret": objectives(task, split, episodes, best) + gaps - objective,
        "targets_met": met.mean(axis=(1, 2)),
    }
    if problem.churn:
        columns["requests_lost"] = [(1 - _came(result)).sum() for result in played]
    if gaps.any():
        columns["oracle_gap"] = gaps
    columns |= {f"shortfall_{name}": unmet[:, j] for j, name in enumerate(problem.names)}
    return pd.DataFrame(columns | {"contexts": [_identity(episode) for episode in episodes]})


def with_empty_periods(
    task: Task, split: str, episodes: Sequence[Episode], table: pd.DataFrame
) -> pd.DataFrame:
    """The `episodes`' table, in which a period with no requests has missed what it promised.

    Each has a row of its own, numbered from -1 down. In a season, it counts in the season's row.
    """
    empty = [task.empty_periods_at(split, episode.rows) for episode in episodes]
    problem, counts = task.problem, np.array(list(map(len, empty)))
    if not counts.any():
        return table
    unmet = shortfall(problem.spec.amounts, 0.0)
    missed = {f"shortfall_{name}": each for name, each in zip(problem.names, unmet, strict=True)}
    missed["violation"], met = unmet.sum(), np.mean(unmet == 0)
    if problem.season:
        missed |= {"twin_violation": missed["violation"]} if "twin_violation" in table else {}
        table = table.assign(**{name: table[name] + counts * each for name, each in missed.items()})
        kept = problem.season * table["targets_met"] + counts * met
        return table.assign(targets_met=kept / (problem.season + counts))
    assert problem.calendar is not None
    starts = pd.DatetimeIndex(np.concatenate(empty), tz="UTC")
    scores = missed | {"objective": float(problem.objective(0, 0, problem.spec.amounts))}
    scores |= {"utility": 0.0, "regret": 0.0, "ndcg": np.nan, "oracle_gap": 0.0}
    scores |= {"requests_lost": 0.0}
    scores |= {f"twin_{name}": value for name, value in scores.items()}
    rows = table.loc[table.index.repeat(counts)].assign(
        **{name: value for name, value in scores.items() if name in table},
        episode=-1 - np.arange(len(starts)),
        period=starts.tz_convert(problem.calendar.timezone).as_unit(table["period"].dt.unit),
        requests=0,
        targets_met=met,
        contexts=list(starts.strftime("empty %Y-%m-%dT%H:%MZ")),
    )
    rows.index += 0.5 * (rows["period"].array > table["period"][rows.index].array)
    return pd.concat([rows, table]).sort_index(kind="stable").reset_index(drop=True)


def group_table(
    task: Task, split: str, episodes: Sequence[Episode], played: Sequence[Played]
) -> pd.DataFrame:
    """A row for each group: the means over periods, and the share in which its target was met."""
    empty = sum(len(task.empty_periods_at(split, episode.rows)) for episode in episodes)
    promised = np.tile(task.problem.spec.amounts, (empty, 1))
    targets = np.vstack([*targets_of(task, split, episodes), promised])
    gathered = np.vstack([*(result.gathered for result in played), 0 * promised])
    unmet, met = shortfall(targets, gathered), is_met(targets, gathered)
    parts = {"target": targets, "exposure": gathered, "shortfall": unmet, "targets_met": met}
    means = {name: values.mean(axis=0) for name, values in parts.items()}
    worst = {"worst_shortfall": unmet.max(axis=0)}
    return pd.DataFrame({"group": task.problem.names} | means | worst)


def trace_table(
    task: Task, split: str, episodes: Sequence[Episode], played: Sequence[Played]
) -> pd.DataFrame:
    lengths = [len(episode.rows) for episode in episodes]
    utility = np.concatenate([result.utility for result in played])
    totals, reward = [result.utility.sum() for result in played], utility.copy()
    reward[np.cumsum(lengths) - 1] += objectives(task, split, episodes, played) - totals
    columns = {
        "episode": np.repeat(np.arange(len(episodes)), lengths),
        "step": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        "reward": reward,
        "utility": utility,
    }
    if task.problem.churn:
        columns["came"] = np.concatenate(list(map(_came, played)))
    series: dict[str, Any] = {
        "exposure": [result.exposure for result in played],
        "gathered": [running_exposure(*pair) for pair in zip(episodes, played, strict=True)],
        "price": [result.prices for result in played],
    }
    for kind, parts in series.items():
        by_group = zip(task.problem.names, np.concatenate(parts).T, strict=True)
        columns |= {f"{kind}_{name}": values for name, values in by_group}
    return pd.DataFrame(columns)


def affordable_traces(task: Task) -> int:
    """How many episodes to trace for a curve."""
    problem = task.problem
    return max(1, _TRACE_CELLS // (problem.horizon * (problem.season or 1) * problem.n_constraints))


def mean_progress(
    task: Task, split: str, episodes: Sequence[Episode], played: Sequence[Played]
) -> dict[str, Any]:
    """The traced episodes' mean exposure so far, each stretched to the usual length."""
    problem, curves = task.problem, []
    usual = problem.horizon * (problem.season or 1)
    steps = np.unique(np.linspace(1, usual, _CURVE_POINTS).round().astype(int))
    for episode, result in zip(episodes, played, strict=True):
        if result.exposure is not None:
            own_steps = np.ceil(steps * len(episode.rows) / usual).astype(int)
            curves.append(running_exposure(episode, result)[own_steps - 1])
    targets = targets_of(task, split, episodes[: len(curves)]).mean(axis=(0, 1))
    return {
        "steps": steps.tolist(),
        "targets": dict(zip(problem.names, targets.tolist(), strict=True)),
        "gathered": dict(zip(problem.names, np.mean(curves, axis=0).T.tolist(), strict=True)),
    }


def running_exposure(episode: Episode, played: Played) -> np.ndarray:
    """`(T, m)`, the exposure so far in each step's period, from a trace."""
    assert played.exposure is not None
    return np.vstack([part.cumsum(axis=0) for part in np.split(played.exposure, episode.ends[:-1])])


def _mean_ndcg(
    task: Task, split: str, episodes: Sequence[Episode], played: Sequence[Played]
) -> list[float]:
    """NaN for an episode in which some request's ideal DCG is negative."""
    if task.problem.normalised:
        rate = task.problem.sample_rate
        return [rate * result.utility.sum() / _came(result).sum() for result in played]
    ideal = np.zeros(len(task.requests[split]))
    for episode in episodes:
        ideal[episode.rows] = 1
    shown = np.flatnonzero(ideal)
    ideal[shown] = ideal_dcgs(task.problem.spec, select(task.lists(split, truth=True), shown))
    factors = np.divide(1, ideal, out=np.where(ideal < 0, np.nan, 0.0), where=ideal > 0)
    pairs = zip(episodes, played, strict=True)
    return [
        result.utility @ factors[episode.rows] / _came(result).sum() for episode, result in pairs
    ]


def _came(played: Played) -> np.ndarray:
    return np.ones(len(played.utility)) if played.came is None else played.came


def _starts(task: Task, split: str, periods: list[np.ndarray]) -> pd.DatetimeIndex:
    calendar, times = task.problem.calendar, task.requests[split].times
    assert calendar is not None and times is not None
    starts = [calendar.bounds(as_moment(times[rows[0]]))[0] for rows in periods]
    return pd.DatetimeIndex(starts).tz_convert(calendar.timezone)


def _identity(episode: Episode) -> str:
    """Episodes that share it show the same requests in the same order, with the same draws."""
    marks = np.append(episode.rows, episode.key) if episode.key else episode.rows
    return "c" + hashlib.sha256(marks.astype(np.int64).data).hexdigest()[:10]
