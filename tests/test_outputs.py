"""No command replaces what is not its own."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import splits

import rankgym
from rankgym._core.files import Outputs
from rankgym.evaluation.benchmark.store import Store, episode_rows
from rankgym.evaluation.table_files import write_table

TASK = "--data scores.csv --groups a,b --boost 1.3"
EVALUATE = f"evaluate {TASK} -p myopic --episodes 2"
BENCHMARK = "benchmark study.toml -j 1 --out ."


@pytest.fixture
def run(cli):
    """The error of a command line, or nothing. A refusal must come before any work."""
    np.savetxt("scores.csv", splits(60, 4)["train"], delimiter=",", header="a,b,c,d", comments="")
    task = '{name = "t", data = "scores.csv", groups = [["a"]], boost = 1.3}'
    Path("study.toml").write_text(f'tasks = [{task}]\npolicies = ["myopic"]\nepisodes = 2')

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def run(line):
        before = files()
        status, out, err = cli(*line.split())
        assert not status or (out, files()) == ("", before)
        return err if status else ""

    return run


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"{EVALUATE} --out a.csv", "a.csv"),
        (f"{EVALUATE} --groups-out a.json", "a.json"),
        (f"{EVALUATE} --plot a.png", "a.png"),
        (f"{EVALUATE} --save a.npz", "a.npz"),
        (f"inspect {TASK} --out a.csv", "a.csv"),
        (f"{BENCHMARK} --no-report", "results.csv"),
        (BENCHMARK, "figures/t-exposure.pdf"),
    ],
)
def test_only_its_own_unchanged_output_is_replaced_without_force(run, line, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    assert "no record of writing it" in run(line)
    assert [run(f"{line} --force"), run(line)] == ["", ""]
    Path(name).write_text("edited")
    assert "--force" in run(line)


@pytest.mark.parametrize("name", ["experiment.json", "report.html", "leaderboard.tex"])
def test_a_benchmark_leaves_other_files_of_its_names(run, name):
    Path(name).write_text("{}")
    assert name in run(BENCHMARK)


def test_an_input_is_kept_under_any_name_even_if_rankgym_wrote_it(run):
    run(f"inspect {TASK} --out table.csv")
    Path("sub").mkdir()
    Path("here").symlink_to(".")
    Path("soft.csv").symlink_to("table.csv")
    Path("hard.csv").hardlink_to("table.csv")
    Path("task.toml").write_text('data = "scores.csv"\ngroups = [["a"]]\ntargets = "soft.csv"')
    for name in ("table.csv", "sub/../table.csv", "here/table.csv", "soft.csv", "hard.csv"):
        assert "input" in run(f"inspect task.toml --out {name}")
    assert "input" in run("inspect --data sub --groups a --boost 1 --out sub/dev.csv")
    run(f"{EVALUATE} --out leaderboard.csv")
    assert "input" in run("report leaderboard.csv --out here")


def test_a_live_period_is_kept(run):
    run(line := f"{EVALUATE} --save best.npz")
    ranker = rankgym.load_controller("best.npz")
    ranker.rank([0.1, 0.2, 0.3, 0.4])
    ranker.save("best.npz")
    assert "period in progress" in run(line)
    assert (run(f"{line} --force"), rankgym.load_controller("best.npz").step) == ("", 0)


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(FileExistsError), Outputs().replacing(Path("a.csv")) as draft:
        draft.write_text("ours")
        Path("a.csv").write_text("theirs")
    assert Path("a.csv").read_text() == "theirs"


def test_a_folder_in_format_1_resumes_unless_its_table_was_edited(run):
    shutil.copytree(Path(__file__).parent / "formats/1/benchmark", ".", dirs_exist_ok=True)
    table = episode_rows(Store(Path()).results()[0]).drop(columns="is_oracle")
    Path("leaderboard.md").write_text("old")
    Path("report.html").write_text("<footer>Made with rankgym 0.1.0.</footer>")
    write_table(table.assign(note="mine"), Path("results.csv"))
    assert "results.csv" in run(BENCHMARK)
    write_table(table, Path("results.csv"))
    assert run(BENCHMARK) == ""
