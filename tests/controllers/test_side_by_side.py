"""Settings that are tuned in one batch must score as they do alone."""

import gymnasium as gym
import numpy as np
import pytest

from rankgym import controllers
from rankgym.controllers.tuning import one_by_one, side_by_side
from rankgym.envs.episodes import dev_episodes
from rankgym.envs.options import EnvOptions

ADAPTERS = {
    "KuaiRecSim": {},
    "Clicks": {"correction": True, "prior": 4, "optimism": 0.5},
    "Retention": {"cost": 2.0, "spare": 0.02},
}
STEP = {"optimizer": "sgd", "lr": 1.0, "momentum": 0.0}


@pytest.mark.parametrize("task", ADAPTERS)
@pytest.mark.parametrize(
    ("name", "settings", "varied"),
    [("proportional", {"gain": 1.0}, "gain"), ("stationary", STEP, "lr")],
)
def test_a_batch_of_settings_scores_as_each_does_alone(task, name, settings, varied):
    env = gym.make(f"RankConstraint-{task}-v0").unwrapped
    policy = controllers.make(name, env, **settings, **ADAPTERS[task])
    candidates = [policy.changed(params=policy.params | {varied: size}) for size in (1e-4, 0.1, 10)]
    case = env.task, EnvOptions(action="ranking", split="dev"), dev_episodes(env.task, 2, 0)
    together = side_by_side(candidates, *case)
    np.testing.assert_allclose(together, one_by_one(candidates, *case))
    assert len(set(together[:, 0])) == 3
