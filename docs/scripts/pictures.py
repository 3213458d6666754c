"""Draw the manual's pictures: `python docs/scripts/pictures.py [NAME[=DATA]]...`.

A NAME is a task's or `episode`; by default all are drawn. DATA is a local copy of a real task's
data, which is otherwise downloaded.
"""

import io
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import rankgym
from rankgym import controllers
from rankgym.catalog import TASKS, env_id

IMAGES = Path(__file__).parents[1] / "images"
FRAMES, MOST_GROUPS = 40, 4
POLICIES = {"unconstrained": "Sorted by relevance", "oracle": "The oracle"}


def draw_episode() -> None:
    """One day of `Traffic` under `lookahead`, as the env renders it."""
    env = gym.make(env_id("Traffic"), split="dev", render_mode="rgb_array")
    policy = controllers.make("lookahead", env)
    observation, _ = env.reset(seed=0)
    steps, state, frames = len(env.unwrapped.episode.rows), None, []
    shown = np.linspace(0, steps - 1, FRAMES).round()
    for step in range(steps):
        action, state = policy.predict(observation, state)
        observation, *_ = env.step(action)
        if step in shown:
            frames.append(Image.fromarray(env.render()))
    palette = frames[-1].quantize(16, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    milliseconds = [250] * len(rest) + [2500]
    first.save(
        IMAGES / "episode.gif", save_all=True, append_images=rest, duration=milliseconds, loop=0
    )


def draw_task(name: str, data: str | None) -> None:
    """Each group's progress in the first test episode, with the targets ignored and at best."""
    env = gym.make(env_id(name), data=data, split="test")
    problem, episode = env.unwrapped.problem, {"episodes": 1, "trace": True}
    traces = [rankgym.evaluate(controllers.make(each, env), env, **episode) for each in POLICIES]
    targets = final_targets(env)
    figure = Figure((8, 2.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title, trace in zip(panels, POLICIES.values(), traces, strict=True):
        for group, target in zip(problem.names, targets, strict=True):
            label = f"group {group}" if group.isdigit() else group
            axes.plot(trace["step"], trace[f"gathered_{group}"] / target, label=label, lw=1.4)
        axes.axhline(1, color="black", ls="--", lw=1)
        axes.set(title=title, xlabel="request")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("share of the target")
    if problem.n_constraints <= MOST_GROUPS:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(png := io.BytesIO(), dpi=100)
    small = Image.open(png).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    small.save(IMAGES / f"{name}.png", optimize=True)


def final_targets(env: gym.Env) -> np.ndarray:
    """Those at the end of the first episode, since a target may grow with the traffic."""
    named, done = env.unwrapped.variant(observation="dict"), False
    observation, _ = named.reset(seed=0)
    while not done:
        observation, _, done, _, _ = named.step(observation["relevance"])
    return observation["targets"]


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["episode", *TASKS]:
        name, _, data = argument.partition("=")
        if name == "episode":
            draw_episode()
        else:
            draw_task(name, data or None)
