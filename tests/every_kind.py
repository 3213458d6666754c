"""Prints what each controller, action form and the live ranker make of each kind of small task."""

import numpy as np
from helpers import small_env, splits
from logs import log_env, random_log

import rankgym
from rankgym import controllers

STEPS = {"optimizer": "adam", "lr": 0.1, "momentum": 0.5}
SETTINGS = {
    "unconstrained": {},
    "fixed-price": {},
    "proportional": {"gain": 0.1},
    "pid": {"kp": 0.1, "ki": 0.01, "kd": 0.1},
    "myopic": {},
    "stationary": STEPS,
    "cost-aware": STEPS | {"forecasts": 2},
    "lookahead": {},
    "pretrained": {},
    "oracle": {},
}
data = splits(steps=6, items=5)
clicks = {"correction": True, "prior": 2, "optimism": 0.5}
for env, extra in [
    (small_env(data=splits(steps=3, items=70), cutoff=4, share=0.1), {}),
    (small_env(data=data, progress="clicks"), clicks),
    (small_env(data=data, season=3, horizon=4), {"cost": 3, "spare": 0.02}),
    (log_env(random_log(days=5, requests=(3, 6)), exposure="impressions"), {}),
]:
    problem = env.unwrapped.problem
    for action in ("scores", "ranking", "matrix", "prices"):
        other = env.unwrapped.variant(action=action, reward="regret", pacing=True)
        other.reset(seed=0)
        other.action_space.seed(0)
        print(other.step(other.action_space.sample())[1])
    for name, settings in SETTINGS.items():
        if name != "oracle" and not (name == "unconstrained" and problem.season):
            settings = settings | extra
        if name == "lookahead" and problem.season:
            settings = settings | {"patience": 0.5}
        policy = controllers.make(name, env, **settings)
        print(*rankgym.evaluate(policy, env, episodes=1).loc[0, ["objective", "regret"]])
        if name != "oracle":
            scores = dict(enumerate(np.linspace(0.1, 0.9, 5)))
            print(*rankgym.LiveRanker(policy).rank(scores))
