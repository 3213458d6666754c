"""Draw the manual's pictures: `python docs/scripts/pictures.py [NAME[=DATA]]...`.

A NAME is a task's, `episode` or `laws`; by default all are drawn. DATA is a local copy of a
real task's data, which is otherwise downloaded.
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
from rankgym.solvers.churn import leaving_chance

IMAGES = Path(__file__).parents[1] / "images"
FRAMES, MOST_GROUPS = 40, 4
POLICIES = {"unconstrained": "Sorted by relevance", "oracle": "The oracle"}
REACTING, HITS = {"lookahead": "tab:red", "informed": "black"}, 7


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
    save(figure, name)


def draw_churn() -> None:
    """The law, and the requests that come in the first test episode of `Churn`."""
    figure, (law, course) = two_panels()
    ndcg = np.linspace(0.4, 1, 121)
    for churn in (0.5, 1, 2):
        law.plot(ndcg, [leaving_chance(churn, each, 1) for each in ndcg], label=f"c = {churn}")
    law.set(title="The law", xlabel="the page's nDCG", ylabel="chance of leaving")
    env = gym.make(env_id("Churn"), split="test")
    for name, colour in REACTING.items():
        trace = rankgym.evaluate(controllers.make(name, env), env, 1, trace=True)
        course.plot(trace["step"], (1 - trace["came"]).cumsum(), colour, label=name)
    course.set(title="An episode of Churn", xlabel="request", ylabel="requests lost so far")
    for axes in (law, course):
        axes.legend(frameon=False)
    save(figure, "churn-law")


def draw_fatigue() -> None:
    """The law, and the hits' mean wear in the first test episode of `Fatigue`."""
    figure, (law, course) = two_panels()
    data = dict.fromkeys(("train", "dev", "test"), np.tile([0.8, 0.3], (200, 1)))
    given = {"data": data, "groups": [[1]], "targets": 0, "cutoff": 1, "observation": "dict"}
    for fatigue in (0.05, 0.5, 1):
        env = gym.make("RankConstraint-v0", fatigue=fatigue, **given)
        env.reset()
        seen = [env.step(np.array([step < 80, step >= 80]))[0] for step in range(200)]
        law.plot([each["relevance"][0] for each in seen], label=f"f = {fatigue}")
    law.set(title="The law: at the top, then rested", xlabel="request", ylabel="relevance")
    env = gym.make(env_id("Fatigue"), split="test", observation="dict")
    for name, colour in REACTING.items():
        policy, (seen, _), state, wear = controllers.make(name, env), env.reset(seed=0), None, []
        for _ in range(env.unwrapped.problem.horizon):
            action, state = policy.predict(seen, state)
            seen, *_ = env.step(action)
            wear.append(np.sort(seen["wear"])[-HITS:].mean())
        course.plot(wear, colour, label=name)
    course.set(title="An episode of Fatigue", xlabel="request", ylabel="the hits' mean wear")
    for axes in (law, course):
        axes.legend(frameon=False)
    save(figure, "fatigue-law")


def two_panels() -> tuple[Figure, np.ndarray]:
    figure = Figure((8, 2.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def save(figure: Figure, name: str) -> None:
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
    for argument in sys.argv[1:] or ["episode", "laws", *TASKS]:
        name, _, data = argument.partition("=")
        if name == "episode":
            draw_episode()
        elif name == "laws":
            draw_churn()
            draw_fatigue()
        else:
            draw_task(name, data or None)
