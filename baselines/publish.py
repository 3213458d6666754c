"""`python baselines/publish.py [FOLDER...]`: make benchmark folders the published runs.

It stores them in the package, then writes the READMEs' tables and the figure from what is stored.
A later folder's run replaces an earlier one's. With no folder, the stored runs stay as they are.
"""

import json
import lzma
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from rankgym._core.files import write_bytes
from rankgym.evaluation.benchmark.published import FILE, Result
from rankgym.evaluation.benchmark.store import Store
from rankgym.evaluation.benchmark.suites import SUITES, read_suite
from rankgym.evaluation.intervals import Scores
from rankgym.evaluation.report.figures import policy_styles, regret_figure, save_figure
from rankgym.evaluation.report.leaderboard import (
    REFERENCE,
    interval_text,
    leaderboard,
    number_text,
    paired,
    scores,
)
from rankgym.evaluation.report.sources import Results, read_results
from rankgym.evaluation.table_files import as_text
from rankgym.tasks.settings import read_toml

HERE = Path(__file__).parent
PAPERS = ("myopic", "stationary", "predictive", "cost-aware")
BEST, BEST_FROM_ZERO = "The paper's best", "The paper's best from zero"
HEADLINE = ("lookahead", "pretrained", "ppo", "es", BEST, BEST_FROM_ZERO)
KEPT_COLUMNS = {"episode", "contexts", "objective", "utility", "violation", "regret"}
KEPT_COLUMNS |= {"targets_met", "oracle_gap", "twin_regret", "split_share", "split_size"}
DIGITS, CURVE_DIGITS = 8, 4
DUELS = [
    ("stationary", "myopic"),
    ("predictive", "stationary"),
    ("cost-aware", "predictive"),
    (BEST, BEST_FROM_ZERO),
    ("lookahead", BEST),
    ("pretrained", BEST),
    ("ppo", BEST),
    ("ppo", "lookahead"),
    ("es", BEST),
    ("es", "lookahead"),
    ("ppo (model-free)", "myopic"),
    ("ppo (model-free)", "lookahead"),
    ("lookahead", "lookahead (no correction)"),
    ("lookahead", "lookahead (keeps all)"),
]


def write_published(results: Iterable[Result]) -> None:
    write_bytes(FILE, lzma.compress(json.dumps(list(map(trimmed, results))).encode()))


def trimmed(result: Result) -> Result:
    episodes = {name: each for name, each in result["episodes"].items() if name in KEPT_COLUMNS}
    rough = {name: result[name] for name in result if name.startswith(("progress", "seconds"))}
    measured = {"episodes": episodes, "groups": result["groups"]}
    return result | rounded(measured, DIGITS) | rounded(rough, CURVE_DIGITS)


def rounded(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        return {name: rounded(each, digits) for name, each in value.items()}
    if isinstance(value, list):
        return [rounded(each, digits) for each in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def store(folders: list[Path]) -> None:
    latest, versions = {}, {}
    for folder in folders:
        finished, _ = Store(folder).results()
        for result in finished:
            run = result["run"]
            latest[run["task"], run["policy"], run["seed"]] = result
            if versions.setdefault(run["task"], run["data_hash"]) != run["data_hash"]:
                sys.exit(f"these folders hold two versions of {run['task']}")
    order = [task for suite in SUITES for task in read_suite(suite)["tasks"]] + list(versions)
    write_published(sorted(latest.values(), key=lambda result: order.index(result["run"]["task"])))


def missing(results: Results) -> list[str]:
    """What this folder's experiments ask for, and the published runs lack."""
    seeds, lacking = results.episodes.groupby(["task", "policy"])["seed"].nunique(), []
    for path in sorted(HERE.glob("*.toml")):
        own = read_toml(path)
        suite = read_suite(own["suite"])
        tasks = [
            task if isinstance(task, str) else task.get("name", task["task"])
            for task in suite["tasks"] + own["tasks"]
        ]
        for listed in own["policies"]:
            entry = {"policy": listed} if isinstance(listed, str) else listed
            name, wanted = entry.get("name", entry["policy"]), (suite | own | entry)["seeds"]
            for task in entry.get("tasks", tasks):
                if task not in entry.get("skip", ()) and seeds.get((task, name), 0) < wanted:
                    lacking.append(f"{name} on {task}: {seeds.get((task, name), 0)} of {wanted}")
    return lacking


def with_the_papers_best(results: Results) -> pd.DataFrame:
    """The episodes, with those of each task's best paper controller again under a common name."""
    episodes, runs = results.episodes, [result["run"] for result in results.runs]
    papers = [run for run in runs if run["kind"] in PAPERS]
    from_zero = [run for run in papers if run["settings"].get("start") != "clearing"]
    parts = [episodes]
    for name, field in ((BEST, papers), (BEST_FROM_ZERO, from_zero)):
        theirs = episodes[episodes["policy"].isin({run["policy"] for run in field})]
        for _, table in theirs.groupby("task", sort=False):
            if not set(PAPERS) <= set(table["policy"]):
                continue  # The best of some of them would flatter the others.
            winner = table.groupby("policy")["regret"].mean().idxmin()
            parts.append(table[table["policy"] == winner].assign(policy=name))
    return pd.concat(parts, ignore_index=True)


def regret_cells(board: pd.DataFrame) -> pd.DataFrame:
    """Each suite's score and each task's mean regret, by policy."""
    rows = {}
    for suite, table in scores(board).groupby("suite", sort=False):
        texts = [interval_text(row, "score") for _, row in table.iterrows()]
        rows[f"Score ({suite})"] = pd.Series(texts, table["policy"])
    for task, table in board.groupby("task", sort=False):
        rows[task] = table.set_index("policy")["regret"].map(number_text)
    return pd.DataFrame(rows).T


def markdown(cells: pd.DataFrame, corner: str = "", left: int = 1) -> str:
    text = as_text(cells.fillna("").rename_axis(corner).reset_index(), "pipe", left)
    return re.sub("-{4,}", "---", re.sub(" +", " ", text))


def headline(board: pd.DataFrame, cells: pd.DataFrame) -> str:
    seeds = sorted(set(board.loc[board["policy"] == "ppo", "seeds"]))
    over = f", and for `ppo` and `es` over {' or '.join(map(str, seeds))} seeds" if seeds else ""
    caption = (
        f"Regret at cost 10: the mean over the test episodes{over}. Lower is better.\n"
        f"A score is the regret as a share of `{REFERENCE}`'s, in the geometric mean over a "
        "suite's tasks, with its 95% interval.\n"
        "The paper's best is whichever of its four controllers does best on that task's test "
        "episodes, with prices that start\nfrom zero, as in the paper, or from the training data."
    )
    return markdown(cells[[name for name in HEADLINE if name in cells]]) + "\n\n" + caption


def by_suite(cells: pd.DataFrame) -> str:
    """Policies by tasks, for each suite."""
    cells = cells.drop(columns=["oracle", BEST, BEST_FROM_ZERO])
    tables = []
    for suite in SUITES:
        tasks = cells.index.str.removesuffix(" excerpt").isin(read_suite(suite)["tasks"])
        chosen = tasks | cells.index.str.startswith(f"Score ({suite}")
        table = cells[chosen].T.dropna(how="all")
        tables.append(markdown(table.sort_values(table.columns[0], key=_lead)))
    return "\n\n".join(tables)


def _lead(texts: pd.Series) -> pd.Series:
    return texts.str.split().str[0].str.replace(",", "").astype(float)


def duels(episodes: pd.DataFrame) -> str:
    """For each pair of policies, the tasks on which the first is ahead, behind, or neither."""
    regrets = {
        key: Scores.of(table, "regret") for key, table in episodes.groupby(["task", "policy"])
    }
    rows = {}
    for first, second in DUELS:
        verdicts = {"is ahead on": [], "is behind on": [], "cannot be told apart on": []}
        for task in episodes["task"].unique():
            if (task, first) in regrets and (task, second) in regrets:
                gap = paired(regrets[task, first], regrets[task, second])
                low, high = gap["behind_low"], gap["behind_high"]
                if pd.isna(low):
                    task, low, high = f"{task}†", gap["behind"], gap["behind"]
                verdict = 0 if high < 0 else 1 if low > 0 else 2
                list(verdicts.values())[verdict].append(task)
        if any(verdicts.values()):
            pair = f"{first} against {second[0].lower()}{second[1:]}"
            rows[pair] = {verdict: ", ".join(tasks) for verdict, tasks in verdicts.items()}
    return markdown(pd.DataFrame(rows).T, left=4)


def pages(results: Results) -> dict[Path, str]:
    """Each README as it should be: with its tables between their marker comments."""
    episodes = with_the_papers_best(results)
    board = leaderboard(episodes)
    cells = regret_cells(board)
    tables = {
        HERE.parent / "README.md": {"results": headline(board, cells)},
        HERE / "README.md": {"regrets": by_suite(cells), "duels": duels(episodes)},
    }
    texts = {}
    for path, marked in tables.items():
        texts[path] = path.read_text("utf-8")
        for name, table in marked.items():
            before, start, rest = texts[path].partition(f"<!-- {name} -->")
            _, end, after = rest.partition(f"<!-- /{name} -->")
            if not end:
                sys.exit(f"{path} lacks the markers <!-- {name} --> and <!-- /{name} -->")
            texts[path] = f"{before}{start}\n\n{table}\n\n{end}{after}"
    return texts


def main(folders: list[Path]) -> None:
    if folders:
        store(folders)
    results = read_results([], published=True)
    for path, text in pages(results).items():
        path.write_text(text, "utf-8")
    shown = results.episodes[~results.episodes["policy"].str.contains("no correction")]
    save_figure(regret_figure(leaderboard(shown), policy_styles(shown)), HERE / "regret.png")
    print(f"{len(results.runs)} runs are published.")
    for line in missing(results):
        print(f"Seeds are missing for {line}")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
