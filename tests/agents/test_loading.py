import base64
import json
import pickle
import shutil
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import small_env

import rankgym

pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")
layers = pytest.importorskip("stable_baselines3.common.torch_layers")
FORMAT_1 = Path(__file__).parents[1] / "formats" / "1" / "agent"


class Squeeze(layers.BaseFeaturesExtractor):
    def __init__(self, space, size, activation):
        super().__init__(space, size)
        self.net = torch.nn.Sequential(torch.nn.Linear(space.shape[0], size), activation())

    def forward(self, observations):
        return self.net(observations)


class Tripwire:
    def __reduce__(self):
        return open, ("unpickled", "w")


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(name, content))


def with_tripwires(name, content):
    if name != "data":
        return content
    data, wire = json.loads(content), base64.b64encode(pickle.dumps(Tripwire())).decode()
    for value in data.values():
        if isinstance(value, dict) and ":serialized:" in value:
            value[":serialized:"] = wire
    return json.dumps(data | {"gamma": {":serialized:": wire}, "extra": {":serialized:": wire}})


SQUEEZED = {
    "features_extractor_class": Squeeze,
    "features_extractor_kwargs": {"size": 3, "activation": torch.nn.SiLU},
}


@pytest.mark.parametrize(
    ("algo", "action", "kwargs", "others"),
    [
        ("ppo", "prices", {"net_arch": {"pi": [5], "vf": [7]}}, {"use_sde": True}),
        ("a2c", "scores", SQUEEZED | {"log_std_init": np.float32(-1)}, {}),
        ("sac", "scores", {"net_arch": [5], "n_critics": 1}, {"use_sde": True}),
        ("td3", "prices", SQUEEZED | {"optimizer_class": torch.optim.SGD}, {}),
    ],
)
def test_a_network_of_your_own_loads_with_nothing_unpickled(algo, action, kwargs, others):
    settings = others | {"policy_kwargs": kwargs | {"activation_fn": torch.nn.ELU}}
    agent = rankgym.train(
        small_env(), algo, action=action, steps=64, out="run", hyperparameters=settings
    )
    rewrite("run/model.zip", with_tripwires)
    features = np.random.default_rng(0).normal(size=(9, *agent.model.observation_space.shape))
    trained, loaded = (
        each.model.predict(features, deterministic=True)[0]
        for each in (agent, rankgym.load_agent("run"))
    )
    assert np.array_equal(trained, loaded)
    assert not Path("unpickled").exists()


def test_a_network_that_could_not_be_loaded_is_refused_before_training():
    leaky = partial(torch.nn.LeakyReLU, 0.2)
    with pytest.raises(ValueError, match="activation_fn=functools"):
        rankgym.train(
            small_env(), out="run", hyperparameters={"policy_kwargs": {"activation_fn": leaky}}
        )


def test_an_agent_in_format_1_scores_as_it_did_and_can_be_saved_again():
    shutil.copytree(FORMAT_1, "old")
    rewrite("old/model.zip", with_tripwires)
    rankgym.load_agent("old").save("new")
    for folder in ("old", "new"):
        table = rankgym.evaluate(rankgym.load_agent(folder), small_env(targets=[21, 23]), 2)
        assert list(table["objective"]) == pytest.approx([21.508815, 22.340128])
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("member", ["policy.pth", "data"])
def test_a_pickle_in_the_place_of_weights_or_settings_is_refused(member):
    shutil.copytree(FORMAT_1, "run")
    torch.save(Tripwire(), "wire")
    wire = Path("wire").read_bytes()
    rewrite("run/model.zip", lambda name, content: wire if name == member else content)
    with pytest.raises(ValueError, match="zip is damaged"):
        rankgym.load_agent("run")
    assert not Path("unpickled").exists()
