import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import splits

from rankgym.evaluation.report.leaderboard import leaderboard


def episodes(**regrets):
    rows = [
        {"policy": policy, "seed": seed, "contexts": f"c{episode}", "regret": regret}
        for policy, matrix in regrets.items()
        for (seed, episode), regret in np.ndenumerate(matrix)
    ]
    table = pd.DataFrame(rows).assign(
        task="t",
        cost=1.0,
        action="scores",
        aids="",
        training_steps=0,
        track="open",
        is_entrant=False,
        in_suite=False,
    )
    return table.assign(
        is_oracle=table["policy"] == "oracle", twin_regret=table["regret"], split_share=0
    )


def test_intervals_cover_seeds_and_episodes_and_differences_are_paired():
    rng = np.random.default_rng(0)
    by_episode, by_seed = rng.normal(10, 2, (1, 100)), rng.normal(5, 1, (40, 1))
    table = episodes(
        a=by_episode, b=by_episode + 0.5, c=by_episode + by_seed, oracle=0 * by_episode
    )
    board = leaderboard(table).set_index("policy")
    widths = (board["regret_high"] - board["regret_low"]) / (2 * 1.96)
    errors = by_episode.std() / 10, by_seed.std() / np.sqrt(40)
    assert [widths["a"], widths["c"]] == pytest.approx([errors[0], np.hypot(*errors)], rel=0.1)
    assert list(board.index) == ["oracle", "a", "b", "c"]
    assert list(board.loc["b", ["leader", "behind", "behind_low", "behind_high"]]) == pytest.approx(
        ["a", 0.5, 0.5, 0.5]
    )


def test_a_repeated_episode_counts_once():
    row = leaderboard(pd.concat([episodes(a=np.ones((1, 1)))] * 20)).iloc[0]
    assert row["distinct_episodes"] == 1
    assert np.isnan(row["regret_low"])


def test_the_report_is_whole_and_users_text_stays_text(cli):
    np.savez("data.npz", **splits())
    Path("study.toml").write_text(
        """
        costs = [1, 10]
        episodes = 3
        policies = [
            "oracle", {policy = "myopic", name = "=1+1"}, {policy = "lookahead", name = '$\\x_1|$'}
        ]
        [[tasks]]
        name = "<b>x</b>"
        data = "data.npz"
        groups = {"=1+1" = [1], '$\\bad$' = [2]}
        boost = 1.3
        """
    )
    assert cli("benchmark", "study.toml", "-j", 1, "--out", "out")[0] == 0
    page = Path("out/report.html").read_text("utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert not any(text in page for text in ("<b>", "http:", "https:", "<script"))
    assert page.count("data:image/png;base64") == len(list(Path("out/figures").glob("*.pdf"))) == 3
    for name in ("results.csv", "leaderboard.csv"):
        assert "'=1+1" in set(pd.read_csv(f"out/{name}")["policy"])
    assert r"\$\textbackslash{}x\_1\textbar{}\$" in Path("out/leaderboard.tex").read_text()
    assert r"\<b\>x\</b\>" in Path("out/leaderboard.md").read_text()

    assert cli("report", "out/results.csv", "--out", "again")[0] == 0
    boards = [pd.read_csv(f"{folder}/leaderboard.csv").iloc[:, :12] for folder in ("out", "again")]
    pd.testing.assert_frame_equal(*boards)


def test_the_oracle_is_known_by_what_it_is_and_not_by_its_name(cli, monkeypatch):
    np.savez("data.npz", **splits())
    Path("study.toml").write_text(
        """
        costs = [1, 10]
        episodes = 3
        tasks = [{data = "data.npz", groups = [[1]], boost = 1.3}]
        policies = [{policy = "oracle", name = "bound"}, {policy = "myopic", name = "oracle"}]
        """
    )
    drawn = {}

    def note(figure, path):
        drawn[path.stem] = figure
        path.touch()

    monkeypatch.setattr("rankgym.evaluation.report.figures.save_figure", note)
    assert cli("benchmark", "study.toml", "-j", 1, "--out", "out")[0] == 0
    assert [label.get_text() for label in drawn["regret"].axes[0].get_yticklabels()] == ["oracle"]
    assert [min(line.get_ydata()) > 0 for line in drawn["data-npz-cost"].axes[1].lines] == [True]
    legend = drawn["data-npz-exposure"].legends[0]
    looks = zip(legend.get_texts(), legend.get_lines(), strict=True)
    assert [text.get_text() for text, line in looks if line.get_color() == "black"] == ["bound"]

    table = pd.read_csv("out/results.csv")
    table.drop(columns=["is_oracle", *table.filter(regex="twin_|split_")]).to_csv("old.csv")
    for source in ("out", "out/results.csv", "old.csv"):
        assert cli("report", source, "--out", "again")[0] == 0
        board = pd.read_csv("again/leaderboard.csv")
        assert set(board["leader"]) == {"oracle"}
        assert set(board["regret_high"].isna()) == {source == "old.csv"}


def test_evaluates_tables_pool_only_if_they_are_alike(cli):
    common = "evaluate", "KuaiRecSim", "--horizon", 20, "--episodes", 4
    cli(*common, "-p", "myopic", "-o", "a.csv")
    cli(*common, "-p", "lookahead", "-o", "b.json")
    assert cli("report", "a.csv", "b.json", "-o", "out")[0] == 0
    board = pd.read_csv("out/leaderboard.csv").set_index("policy")
    assert board.loc["myopic", "regret"] == pytest.approx(pd.read_csv("a.csv")["regret"].mean())
    assert list(board["distinct_episodes"]) == [4, 4]
    cli(*common, "-p", "lookahead", "--boost", 1.2, "-o", "c.csv")
    assert "cannot be pooled" in cli("report", "a.csv", "c.csv")[2]
    cli(*common, "-p", "myopic", "--split", "dev", "-o", "d.csv")
    assert "differ in their split" in cli("report", "a.csv", "d.csv")[2]


def test_a_newer_format_is_refused(cli):
    Path("out").mkdir()
    Path("out/experiment.json").write_text(json.dumps({"format": 2, "version": "9.0", "runs": []}))
    assert "upgrade rankgym" in cli("report", "out")[2]
