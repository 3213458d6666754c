import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

from rankgym.evaluation.benchmark.suites import read_suite
from rankgym.evaluation.policies import PRIVILEGED
from rankgym.evaluation.report.figures import Course, episode_figure, policy_styles
from rankgym.evaluation.report.latex import latex_table
from rankgym.evaluation.report.leaderboard import leaderboard, readable, room
from rankgym.evaluation.report.scores import readable_scores, score_of, scores
from rankgym.evaluation.report.sources import read_results


def board_of(regrets, **columns):
    return leaderboard(episodes_of(regrets, **columns))


def episodes_of(regrets, **columns):
    """From each task's and policy's regrets by episode."""
    rows = [
        {"task": task, "policy": policy, "contexts": f"c{episode}", "regret": regret}
        for (task, policy), values in regrets.items()
        for episode, regret in enumerate(values)
    ]
    table = pd.DataFrame(rows).assign(cost=1.0, seed=0, action="", aids="", is_oracle=False)
    table = table.assign(objective=1000 - table["regret"], track="open", is_entrant=False)
    table["in_suite"] = table["task"].isin(read_suite("core")["tasks"])
    return table.assign(twin_regret=table["regret"], split_share=0, **columns)


def test_the_score_is_a_geometric_mean_in_which_a_thousandth_of_the_objective_is_negligible():
    regrets = {"myopic": (10, 400), "near": (0.1, 2), "exact": (0, 400), "lucky": (-3, 400)}
    board = board_of(
        {
            (task, policy): [both[i]]
            for policy, both in regrets.items()
            for i, task in enumerate("ab")
        }
        | {("a", "partial"): [0.001], ("EarlyLate", "myopic"): [50], ("EarlyLate", "near"): [0]}
    )
    found = scores(board).set_index("policy")["score"].to_dict()
    expected = {"near": gmean([1.1 / 11, 3 / 401]), "myopic": 1}
    assert found == pytest.approx(expected | dict.fromkeys(["exact", "lucky"], 11**-0.5))


def test_a_tasks_room_is_its_best_online_regret_as_a_share_of_the_objective():
    regrets = {"oracle": [0], "told": [1], "best": [25], "myopic": [400]}
    board = board_of(
        {("a", policy): each for policy, each in regrets.items()},
        is_oracle=lambda table: table["policy"] == "oracle",
        aids=lambda table: np.where(table["policy"] == "told", PRIVILEGED, "none"),
    )
    assert room(board).to_numpy().tolist() == [["a", "1,000", "best", "25.0", "2.5%"]]
    assert list(readable(board)["of the objective"]) == ["0%", "0.1%", "2.5%", "40%"]


@pytest.mark.parametrize(
    ("columns", "breach"),
    [
        ({}, ""),
        ({"training_steps": 4_000_000, "seed": [0, 1, 2, 3, 4]}, ""),
        ({"action": "matrix"}, "scored on lotteries"),
        ({"training_steps": [1, 1, 1, 1, 4_000_001], "seed": [0, 1, 2, 3, 4]}, "over 4,000,000"),
        ({"training_steps": 10}, "lacks some of the 5 seeds"),
        ({"seed": [0, 1, 2, 3, 9]}, "lacks some of the 5 seeds"),
        ({"params": "use_dev=True"}, "learned from dev"),
    ],
)
def test_a_breach_of_the_protocol_is_marked_in_each_table(columns, breach):
    mine = episodes_of({("Shift", "mine"): [1, 2, 3, 4, 5]}, **columns)
    others = {("Shift", "myopic"): [9], ("Traffic", "myopic"): [9], ("Traffic", "mine"): [1]}
    board = leaderboard(pd.concat([mine, episodes_of(others)], ignore_index=True))
    name, latex = "mine †" if breach else "mine", latex_table(board, scores(board))
    assert list(readable(board)["policy"]) == [name, "myopic", "mine", "myopic"]
    assert list(readable_scores(scores(board))["policy"]) == [name, "myopic"]
    assert set(board["leader"][:2]) == {"myopic" if breach else "mine"}
    assert (r"mine\dag" in latex, breach in latex) == (bool(breach), True)


def test_the_scores_interval_covers_the_true_score():
    rng, means, covered = np.random.default_rng(0), {"a": 1.0, "b": 30.0, "c": 5.0}, []
    for _ in range(60):
        board = board_of({(task, "p"): rng.gamma(2, m / 2, 40) for task, m in means.items()})
        found = score_of(board.set_index("task"), pd.DataFrame({"regret": means, "optimum": 1000}))
        covered.append(found["score_low"] < 1 < found["score_high"])
        assert found["score_high"] / found["score_low"] < 1.5
    assert np.mean(covered) >= 0.88


def test_steps_that_nobody_counted_are_not_shown_as_zero():
    for unknown in (None, 0):
        row = readable(board_of({("a", "p"): [1]}, training_steps=unknown)).iloc[0]
        assert list(row[["training steps", "kept step"]]) == ["-", "-"]
    row = readable(board_of({("a", "p"): [1]}, training_steps=2000, kept_step=0)).iloc[0]
    assert list(row[["training steps", "kept step"]]) == ["2,000", "0"]


def test_the_latex_table_marks_the_entrant_and_no_interval_reaches_below_zero():
    regrets = {("a", "mine"): [0, 0, 0, 30], ("a", "myopic"): [40, 41, 42, 43]}
    board = board_of(regrets, is_entrant=lambda table: table["policy"] == "mine")
    (row,) = [row for row in latex_table(board, scores(board)).splitlines() if "mine" in row]
    assert row.startswith(r"$\triangleright$ \textbf{mine} & \textbf{7.50}")
    assert row.endswith(r"_{\mbox{\tiny 0}}$ \\")


def awkward_board():
    names = "myopic", "[a] & b_c", "*50% #1", r"$\x^2~{", "é <|> λ 中", "a_module." * 9 + ":factory"
    return board_of({(f"task_{t}" * t, name): [1, 2 + t] for t in range(1, 8) for name in names})


def published_board():
    episodes = read_results([], published=True).episodes
    return leaderboard(episodes[episodes["task"].isin(read_suite("core")["tasks"])])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("make_board", [awkward_board, published_board])
def test_the_latex_table_compiles_and_fits_one_page(make_board):
    board = make_board()
    Path("table.tex").write_text(latex_table(board, scores(board)), "utf-8")
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout
    assert "(1 page" in done.stdout


def styles_of(*policies):
    return policy_styles(pd.DataFrame({"policy": policies, "is_oracle": False}))


def test_a_policy_keeps_its_colour_whoever_else_plays():
    few, many = styles_of("stationary"), styles_of("mine", "stationary (clearing)", "stationary")
    assert few["stationary"]["color"] == many["stationary"]["color"] != many["mine"]["color"]
    assert many["stationary (clearing)"]["linestyle"] != many["stationary"]["linestyle"]


def test_a_season_is_paced_period_by_period_and_coinciding_lines_have_markers_apart():
    steps = np.arange(1, 61)
    even = pd.DataFrame({"g": (steps - 1) % 20 + 1.0}, steps)
    figure = episode_figure(
        {"a": even, "b": even}, {"g": 20}, styles_of("a", "b"), Course((20, 40, 60))
    )
    lines = figure.axes[1].lines
    assert np.concatenate([line.get_ydata() for line in lines]) == pytest.approx(np.zeros(120))
    marks = np.concatenate([line.get_xdata()[line.get_markevery()] for line in lines])
    assert len(set(marks)) == len(marks) == 10
