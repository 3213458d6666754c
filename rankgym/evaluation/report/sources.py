"""What a report is made from: benchmark folders, and tables that `evaluate` wrote."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rankgym._core.checks import listing
from rankgym.controllers import REGISTRY
from rankgym.evaluation.benchmark.published import beside, published_runs
from rankgym.evaluation.benchmark.store import Store, episode_rows
from rankgym.evaluation.benchmark.suites import OPEN, is_as_in_a_suite
from rankgym.evaluation.table_files import read_table

_NEEDED = ("objective", "utility", "violation", "regret", "contexts")


class Results(NamedTuple):
    episodes: pd.DataFrame  # a row for each run and episode
    runs: list[dict[str, Any]]  # as a benchmark stored them, with their curves
    missing: int  # runs that failed or have not finished


def read_results(paths: list[Path], published: bool = False) -> Results:
    """With the `published` runs on the folders' tasks; or all of those, if there are no `paths`."""
    tables, runs, missing = [], list[dict[str, Any]](), 0
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"no such file or folder: {path}")
        if path.is_dir():
            finished, unfinished = Store(path).results()
            if not finished:
                raise ValueError(f"{path} holds no finished run")
            tables.append(_rows(finished))
            runs, missing = runs + finished, missing + unfinished
        elif published:
            raise ValueError(f"only a benchmark's folder can join the published runs, not {path}")
        else:
            tables.append(_evaluation(path))
    if published and (more := beside(runs) if paths else published_runs()):
        tables, runs = [*tables, _rows(more)], runs + more
    episodes = pd.concat(tables, ignore_index=True)
    episodes["track"] = episodes.reindex(columns=["track"])["track"].astype(object).fillna(OPEN)
    entrants = {run["run"]["policy"] for run in runs if not run.get("is_published")}
    episodes["is_entrant"] = episodes["policy"].isin(entrants if published and paths else ())
    _refuse_mixtures(episodes)
    return Results(episodes, runs, missing)


def _rows(runs: list[dict[str, Any]]) -> pd.DataFrame:
    table, seconds = episode_rows(runs), {run["key"]: run["seconds_per_decision"] for run in runs}
    in_suite = [run["key"] for run in runs if is_as_in_a_suite(run["run"])]
    table["in_suite"] = table["run"].isin(in_suite)
    return table.assign(split="test", seconds_per_decision=table["run"].map(seconds))


def _refuse_mixtures(episodes: pd.DataFrame) -> None:
    """Rows that the leaderboard would pool, or compare, must be alike."""
    same_within = {
        ("task", "cost"): ("task_id", "data_hash", "split"),
        ("task", "cost", "policy"): ("track", "action", "aids", "is_oracle"),
        ("task", "cost", "policy", "seed"): ("params", "training_steps"),
    }
    for keys, columns in same_within.items():
        for column in episodes.columns.intersection(columns):
            if (mixed := episodes.groupby([*keys], sort=False)[column].nunique() > 1).any():
                raise ValueError(
                    f"the results for {listing(mixed.idxmax())} differ in their {column}, "
                    "so they cannot be pooled; name them apart"
                )


def _evaluation(path: Path) -> pd.DataFrame:
    table = read_table(path)
    if absent := [column for column in _NEEDED if column not in table]:
        raise ValueError(f"{path} is not a table from evaluate: it lacks {listing(absent)}")
    unknown = {"task": "task", "cost": "?", "policy": path.stem, "seed": 0, "data_hash": ""}
    unknown |= {"action": "?", "aids": "?", "training_steps": None, "params": "", "split": None}
    table = table.assign(**{name: value for name, value in unknown.items() if name not in table})
    table["in_suite"] = False
    if "is_oracle" not in table:
        table["is_oracle"] = table["policy"].isin(_likely_oracles(table))
    return table


def _likely_oracles(table: pd.DataFrame) -> list[str]:
    """In a table that does not say: those that never have regret, and are no other controller."""
    faultless = table["regret"].eq(0).groupby(table["policy"]).all()
    names = [
        name for name in faultless.index[faultless] if name == "oracle" or name not in REGISTRY
    ]
    return [name for name in names if "oracle" in str(name).lower()] or names
