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
    for index, episode in enumerate(dataset.iterate_episodes()):
        env.reset(seed=None if index else 4)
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
