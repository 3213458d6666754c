import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

from rankgym.evaluation.report.figures import Course, episode_figure, policy_styles
from rankgym.evaluation.report.latex import latex_table
from rankgym.evaluation.report.leaderboard import leaderboard, readable, score_of, scores


def board_of(regrets, **columns):
    """From each task's and policy's regrets by episode."""
    rows = [
        {"task": task, "policy": policy, "contexts": f"c{episode}", "regret": regret}
        for (task, policy), values in regrets.items()
        for episode, regret in enumerate(values)
    ]
    table = pd.DataFrame(rows).assign(cost=1.0, seed=0, action="", aids="", is_oracle=False)
    return leaderboard(table.assign(twin_regret=table["regret"], split_share=0, **columns))


def test_the_score_is_a_geometric_mean_that_keeps_falling_near_the_oracle():
    regrets = {"myopic": (10, 400), "near": (0.1, 2), "nearer": (0.01, 2), "exact": (0, 400)}
    board = board_of(
        {
            (task, policy): [both[i]]
            for policy, both in regrets.items()
            for i, task in enumerate("ab")
        }
        | {("a", "partial"): [0.001]}
    )
    found = scores(board).set_index("policy")["score"].to_dict()
    expected = {"near": gmean([0.01, 0.005]), "nearer": gmean([0.001, 0.005])}
    assert found == pytest.approx(expected | {"myopic": 1, "exact": 0.01})


def test_the_scores_interval_covers_the_true_score():
    rng, means, covered = np.random.default_rng(0), {"a": 1.0, "b": 30.0, "c": 5.0}, []
    for _ in range(60):
        board = board_of({(task, "p"): rng.gamma(2, m / 2, 40) for task, m in means.items()})
        found = score_of(board.set_index("task"), pd.Series(means))
        covered.append(found["score_low"] < 1 < found["score_high"])
        assert found["score_high"] / found["score_low"] < 1.5
    assert np.mean(covered) >= 0.88


def test_steps_that_nobody_counted_are_not_shown_as_zero():
    for unknown in (None, 0):
        row = readable(board_of({("a", "p"): [1]}, training_steps=unknown)).iloc[0]
        assert list(row[["training steps", "kept step"]]) == ["-", "-"]
    row = readable(board_of({("a", "p"): [1]}, training_steps=2000, kept_step=0)).iloc[0]
    assert list(row[["training steps", "kept step"]]) == ["2,000", "0"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_table_compiles_and_fits_the_page():
    names = "myopic", "[a] & b_c", "*50% #1", r"$\x^2~{", "é <|>"
    board = board_of({(f"task_{t}", name): [1, 2 + t] for t in range(7) for name in names})
    Path("table.tex").write_text(latex_table(board, scores(board)), "utf-8")
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout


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
