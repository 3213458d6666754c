from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from helpers import ONLINE, splits
from logs import random_log

minari = pytest.importorskip("minari")
TASK = "--data", "data.npz", "--groups", "1,2", "--boost", 1.3


@pytest.fixture(autouse=True)
def files(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    np.savez("data.npz", **splits(steps=6))


def assert_replays(name):
    """The env that the data set names gives its rewards and observations for its actions."""
    dataset = minari.load_dataset(name)
    env = dataset.recover_environment()
    for index in reversed(range(dataset.total_episodes)):  # Each replays alone.
        episode, (about,) = dataset[index], dataset.storage.get_episode_metadata([index])
        env.reset(seed=int(about["seed"]))
        steps = [env.step(action) for action in episode.actions]
        assert [step[1] for step in steps] == pytest.approx(list(episode.rewards))
        assert [step[2] for step in steps] == list(episode.terminations)
        seen = episode.observations
        last = {key: each[-1] for key, each in seen.items()} if isinstance(seen, dict) else seen[-1]
        assert data_equivalence(steps[-1][0], last)
        assert episode.infos["exposure"][-1] == pytest.approx(steps[-1][4]["exposure"])
    return dataset


@pytest.mark.parametrize("action", ["scores", "ranking", "matrix", "prices"])
@pytest.mark.parametrize("name", [*ONLINE, "oracle"])
def test_every_controller_is_recorded_in_every_form(cli, name, action):
    assert (
        cli("collect", *TASK, "-p", name, "--action", action, "--episodes", 2, "--seed", 4)[0] == 0
    )
    assert assert_replays(f"rankgym/data-npz/{name}-v0").total_steps == 12


def test_a_log_with_dict_observations_and_no_overwriting(cli):
    log = random_log()
    log.assign(position=log.groupby("request_id").cumcount() + 1).to_csv("log.csv", index=False)
    line = (
        "collect --data log.csv --groups seller_id --targets s0=5 --period day -p logged --seed 4"
    )
    line = *line.split(), "--episodes", 3, "--option", "observation=dict", "--id", "mine/logged-v0"
    assert cli(*line)[0] == 0
    assert "--force" in cli(*line)[2]
    assert cli(*line, "--force")[0] == 0
    assert assert_replays("mine/logged-v0").total_episodes == 3


def files_of_the_store():
    return {path: path.is_file() and path.read_bytes() for path in Path("minari").rglob("*")}


@pytest.mark.parametrize(
    "options",
    [
        "--id mine",
        "--id a/mine-v0",
        "--id data/mine-v0",
        "--id ../mine-v0",
        "--id kept/one-v0/inner-v0",
        "--id kept/one-v0 --option reward=vector --force",
        "--id kept/one-v0 --force --disk-is-full",
        "--id new/space/one-v0 --disk-is-full",
    ],
)
def test_a_failure_leaves_the_store_as_it_was(cli, options, monkeypatch):
    line = "collect", *TASK, "-p", "unconstrained", "--episodes", 2
    assert cli(*line, "--id", "kept/one-v0")[0] == 0
    before = files_of_the_store()
    if "--disk-is-full" in options:

        def fail(*_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(
            type(minari.load_dataset("kept/one-v0").storage), "update_episodes", fail
        )
    status, _, error = cli(*line, *options.removesuffix("--disk-is-full").split())
    assert (status, error.count("\n")) == (1, 1)
    assert files_of_the_store() == before


def test_recorded_periods_are_all_collected_before_any_repeats(cli):
    line = "collect Shift --set periods=5 --horizon 4 -p unconstrained --episodes 5"
    assert cli(*line.split())[0] == 0
    dataset = assert_replays("rankgym/Shift/unconstrained-v0")
    assert len({episode.observations[0].tobytes() for episode in dataset}) == 5
