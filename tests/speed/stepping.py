"""The envs."""

from functools import partial

import gymnasium as gym
import numpy as np
from timing import Row, cycling, scipy_solver, seconds, shaped, stepping

SIM = "RankConstraint-KuaiRecSim-v0"


def steps():
    others = "Clicks", "Retention", "Churn", "Fatigue"
    names = "CartPole-v1", SIM, *(f"RankConstraint-{name}-v0" for name in others)
    cart, plain, *ours = seconds(*(stepping(gym.make(name)) for name in names))
    yield Row("`step`, KuaiRecSim", plain, "CartPole-v1's", cart, 2)
    for name, each in zip(others, ours, strict=True):
        yield Row(f"`step`, {name}", each, "KuaiRecSim's", plain, 0.5)


def single():
    """One env through `gym.make`"""
    cart = gym.make("CartPole-v1")
    for action in ("ranking", "prices", "matrix"):
        ours, peer = seconds(stepping(gym.make(SIM, action=action)), stepping(cart))
        yield Row(f"`step`, {action}", ours, "CartPole-v1's", peer)
    for items, groups, cutoff in (
        (8, ("small", 1), None),
        (500, ("real", 50), None),
        (5000, ("large", 10), 20),
    ):
        env = shaped(items, groups, 1000, cutoff)
        actions = [env.action_space.sample() for _ in range(64)]
        ours, peer = seconds(stepping(env), cycling(np.argsort, actions))
        yield Row(f"`step`, {items:,} items, {groups[1]} {groups[0]}", ours, "`np.argsort`", peer)
    for what, ours, peer in (
        ("`reset`", gym.make(SIM).reset, cart.reset),
        ("`gym.make`", partial(gym.make, SIM), partial(gym.make, "CartPole-v1")),
    ):
        ours, peer = seconds(ours, peer)
        yield Row(what, ours, "CartPole-v1's", peer)


def frames():
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def bare_chart():
        figure = Figure((8, 4), 100)
        figure.subplots(1, 2)
        FigureCanvasAgg(figure).draw()

    env = gym.make(SIM, render_mode="rgb_array")
    step = stepping(env, 512)
    ours, peer = seconds(lambda: (step(), env.render()), bare_chart)
    yield Row("A step and its `rgb_array` frame", ours, "two empty matplotlib axes", peer, 2)


def episode_of(envs, steps, reset):
    """A whole episode of batched steps, so that its resets count, and the actions it plays."""
    space = getattr(envs, "single_action_space", envs.action_space)
    shape = (8, envs.num_envs, *space.shape)
    actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    reset()
    step = cycling(envs.step, actions)
    return (lambda: [step() and None for _ in range(steps)]), actions


def native(count, steps=284, **keywords):
    envs = gym.make_vec(SIM, count, **keywords)
    return episode_of(envs, steps, partial(envs.reset, seed=0))


def versus_argsort(count, items, goal=None):
    episode, actions = native(count, n_items=items)
    ours, peer = seconds(episode, cycling(np.argsort, actions))
    return Row(f"{count:,} envs x {items:,} items, scores", ours / 284, "`np.argsort`", peer, goal)


def batches():
    yield versus_argsort(1024, 50, 1)
    task = gym.make(SIM).unwrapped.task
    solver = scipy_solver(task.problem, task.splits["test"], task.train_plan.prices)
    ours, peer = seconds(native(1024, 40, action="prices")[0], solver)
    yield Row("1,024 envs, prices", ours / 40, "SciPy's assignment solver", 1024 * peer, 60)


def vector():
    """Vector envs on KuaiRecSim, per batched step"""
    for count, items in ((1, 50), (64, 50), (4096, 50), (1024, 8), (64, 5000)):
        yield versus_argsort(count, items)
    ours, peer = seconds(native(1024)[0], native(1024, 8, vectorization_mode="sync")[0])
    yield Row("1,024 envs, scores", ours / 284, "`SyncVectorEnv`", peer / 8)

    from stable_baselines3.common.vec_env import DummyVecEnv

    from rankgym.envs.sb3 import RankingVecEnv

    both = RankingVecEnv(SIM, 64), DummyVecEnv([partial(gym.make, SIM)] * 64)
    ours, peer = seconds(*(episode_of(envs, 283, envs.reset)[0] for envs in both))
    yield Row("SB3 `VecEnv`, 64 envs", ours / 283, "`DummyVecEnv`", peer / 283)
