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
    interval_text,
    leaderboard,
    number_text,
    paired,
    room,
)
from rankgym.evaluation.report.scores import scores
from rankgym.evaluation.report.sources import Results, read_results
from rankgym.evaluation.table_files import as_text
from rankgym.tasks.settings import read_toml

HERE = Path(__file__).parent
PAPERS, BEST = ("myopic", "stationary", "predictive", "cost-aware"), "The paper's best"
HEADLINE = {
    "pid": "`pid`, a plain pacer",
    BEST: "The best of the paper's four controllers",
    "lookahead": "`lookahead`, our controller",
    "ppo": "PPO, with our recipe",
    "es": "Our network, by evolution strategies",
    "PPO, MlpPolicy": "PPO, with SB3's `MlpPolicy`",
}
KEPT_COLUMNS = {"episode", "contexts", "objective", "utility", "violation", "regret"}
KEPT_COLUMNS |= {"targets_met", "oracle_gap", "twin_regret", "split_share", "split_size"}
DIGITS, CURVE_DIGITS = 8, 4
DUELS = [
    ("stationary", "myopic"),
    ("predictive", "stationary"),
    ("cost-aware", "predictive"),
    ("lookahead", BEST),
    ("pretrained", BEST),
    ("ppo", BEST),
    ("ppo", "lookahead"),
    ("es", BEST),
    ("es", "lookahead"),
]


def write_published(results: Iterable[Result]) -> None:
    write_bytes(FILE, lzma.compress(json.dumps(list(map(trimmed, results))).encode()))


def trimmed(result: Result) -> Result:
    """Without what no report needs, and without the paths of the files that it read."""
    episodes = {name: each for name, each in result["episodes"].items() if name in KEPT_COLUMNS}
    rough = {name: result[name] for name in result if name.startswith(("progress", "seconds"))}
    measured = {"episodes": episodes, "groups": result["groups"]}
    return result | rounded(measured, DIGITS) | rounded(rough, CURVE_DIGITS) | {"modules": {}}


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


def with_the_papers_best(episodes: pd.DataFrame) -> pd.DataFrame:
    """The `episodes`, with those of each task's best paper controller again under one name."""
    parts = [episodes]
    for _, table in episodes[episodes["policy"].isin(PAPERS)].groupby("task", sort=False):
        if table["policy"].nunique() == len(PAPERS):  # The best of fewer would flatter the others.
            winner = table.groupby("policy")["regret"].mean().idxmin()
            parts.append(table[table["policy"] == winner].assign(policy=BEST))
    return pd.concat(parts, ignore_index=True)


def markdown(cells: pd.DataFrame, left: int = 1) -> str:
    text = as_text(cells.fillna("").rename_axis(index="", columns=None).reset_index(), "pipe", left)
    return re.sub("-{4,}", "---", re.sub(" +", " ", text))


def regrets_of(board: pd.DataFrame) -> pd.DataFrame:
    """Policies by tasks, as text."""
    cells = board.assign(text=board["regret"].map(number_text))
    table = cells.pivot(index="policy", columns="task", values="text")
    return table.loc[board["policy"].unique(), board["task"].unique()]


def headline(board: pd.DataFrame) -> str:
    """A few policies' scores, with each suite's least in bold."""
    scored = scores(board[board["policy"].isin([*HEADLINE, "myopic"])])
    table = scored.pivot(index="policy", columns="suite", values="score")
    table = table.loc[[name for name in HEADLINE if name in table.index], scored["suite"].unique()]
    cells = table.map("{:.2f}".format, na_action="ignore")
    cells = cells.mask(table == table.min(), "**" + cells.astype(str) + "**")
    cells.insert(0, "track", scored.groupby("policy")["track"].first())
    cells = cells.rename(index=HEADLINE, columns=lambda suite: suite.partition(",")[0])
    return re.sub(r"\\([*`])", r"\1", markdown(cells, left=2))  # This text is ours, and is markup.


def by_suite(board: pd.DataFrame) -> str:
    """For each suite, the policies' scores and their regrets on its tasks."""
    board, tables = board[~board["is_oracle"]], []
    for label, scored in scores(board).groupby("suite", sort=False):
        tasks = read_suite(str(label).partition(",")[0])["tasks"]
        cells = regrets_of(board[board["task"].str.removesuffix(" excerpt").isin(tasks)])
        texts = {row["policy"]: interval_text(row, "score") for _, row in scored.iterrows()}
        cells.insert(0, f"Score ({label})", pd.Series(texts))
        cells.insert(0, "track", board.groupby("policy")["track"].first())
        tables.append(markdown(cells.loc[list(dict.fromkeys([*texts, *cells.index]))], left=2))
    return "\n\n".join(tables)


def best_known(boards: pd.DataFrame) -> str:
    """Each task's room, by the best of its leaders in several leaderboards."""
    leaders = boards[boards["policy"] == boards["leader"]]
    best = leaders.loc[leaders.groupby("task", sort=False)["regret"].idxmin()]
    return markdown(room(best).set_index("task"))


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
                    task, low, high = f"{task}¹", gap["behind"], gap["behind"]
                verdict = 0 if high < 0 else 1 if low > 0 else 2
                list(verdicts.values())[verdict].append(task)
        if any(verdicts.values()):
            pair = f"{first} against {second[0].lower()}{second[1:]}"
            rows[pair] = {verdict: ", ".join(tasks) for verdict, tasks in verdicts.items()}
    return markdown(pd.DataFrame(rows).T, left=4)


def pages(results: Results) -> dict[Path, str]:
    """Each README as it should be: with its tables between their marker comments."""
    board, with_best = leaderboard(results.episodes), with_the_papers_best(results.episodes)
    variants = pd.read_csv(HERE / "studies" / "variants.csv").fillna({"breaches": ""})
    tables = {
        HERE.parent / "README.md": {"results": headline(leaderboard(with_best))},
        HERE / "README.md": {
            "regrets": by_suite(board),
            "room": best_known(pd.concat([board, variants], ignore_index=True)),
            "duels": duels(with_best),
            "variants": markdown(regrets_of(variants)),
        },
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
    figure = regret_figure(leaderboard(results.episodes), policy_styles(results.episodes))
    save_figure(figure, HERE / "regret.png")
    print(f"{len(results.runs)} runs are published.")
    for line in missing(results):
        print(f"Seeds are missing for {line}")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
