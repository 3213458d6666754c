"""Picking the checkpoint to keep."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize
from tqdm import tqdm

from rankgym.agents.agent import Agent
from rankgym.envs.sb3 import RankingVecEnv
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.episodes import dev_scores

_CHECKPOINTS = 20


class KeepBest(BaseCallback):
    """Scores the agent on dev now and then, stops at the step budget, and restores the best."""

    def __init__(
        self,
        agent: Agent,
        env: VecNormalize,
        native: RankingVecEnv,
        dev: RankingConstraintEnv,
        total_steps: int,
        bar: tqdm,
    ) -> None:
        super().__init__()
        self.agent, self.env, self.dev, self.bar = agent, env, dev, bar
        self.dynamics, self.total_steps = native.vector.dynamics, total_steps
        self.curve: list[dict[str, float]] = []

    def _on_step(self) -> bool:
        self.bar.update(self.env.num_envs)
        last = self.num_timesteps + self.env.num_envs > self.total_steps
        if last or self.num_timesteps >= len(self.curve) * self.total_steps / _CHECKPOINTS:
            self._score()
        return not last

    def _score(self) -> None:
        agent, scale = self.agent, self.dynamics.world.price_scale
        statistics: Any = getattr(self.env, "obs_rms", None)
        agent.learned = {
            "mean": np.array(statistics.mean if statistics else 0.0),
            "spread": np.array(np.sqrt(statistics.var + self.env.epsilon) if statistics else 1.0),
            "clip": np.array(self.env.clip_obs if statistics else np.inf),
            "centre": scale.centre,
            "ceiling": scale.ceiling,
            "reach": np.array(self.dynamics.residual_reach),
        }
        scores = dev_scores(agent.changed(), self.dev)
        if all(scores["objective"] > point["objective"] for point in self.curve):
            self.best = (
                copy.deepcopy(self.model.policy.state_dict()),
                agent.learned,
                self.num_timesteps,
            )
            self.bar.set_postfix_str(f"best dev regret {scores['regret']:.3g}")
        self.curve.append({"steps": self.num_timesteps, **scores})

    def _on_training_end(self) -> None:
        weights, self.agent.learned, best_at = self.best
        self.model.policy.load_state_dict(weights)
        self.agent.params |= {"steps": self.num_timesteps, "best_at": best_at}
        self.agent.curve = pd.DataFrame(self.curve)
