"""Offline learning: record `lookahead` as a Minari data set, and clone it by regression.

Needs the `data` extra.
"""

import subprocess
import sys

import minari
import numpy as np

import rankgym

DATASET = "rankgym/example/lookahead-v0"
ENV = ["KuaiRecSim", "--action", "prices", "--option", "price_scale=log", "--option", "pacing=true"]

if DATASET not in minari.list_local_datasets():
    command = [sys.executable, "-m", "rankgym", "collect", *ENV, "--option", "resample=true"]
    subprocess.run([*command, "--episodes", "60", "--id", DATASET], check=True)
dataset = minari.load_dataset(DATASET)
env = dataset.recover_environment(split="test", resample=False)
places = env.unwrapped.problem.flat.places


def features(observations: np.ndarray) -> np.ndarray:
    """A few curves of each group's extra pace, and of how near the end is."""
    pace, late = np.tanh(observations[..., places["pace"]]), observations[..., places["elapsed"]]
    terms = [np.ones_like(late), late**30, pace, pace**3, pace * late**30]
    return np.concatenate(terms, axis=-1)


episodes = list(dataset.iterate_episodes())
inputs = features(np.concatenate([episode.observations[:-1] for episode in episodes]))
weights, *_ = np.linalg.lstsq(inputs, np.concatenate([episode.actions for episode in episodes]))

policies = {
    "clone": lambda observation: features(observation) @ weights,
    "fixed-price": rankgym.controllers.make("fixed-price", env),
}
for name, policy in policies.items():
    print(f"{name:<12} regret {rankgym.evaluate(policy, env)['regret'].mean():.2f}")
