"""A training run's checkpoints: its curve on dev, its best weights, its log, and resuming it."""

import copy
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from rankgym._core.checks import require
from rankgym._core.files import write_bytes
from rankgym.agents.agent import Trained
from rankgym.controllers.rollout import objectives
from rankgym.envs.episodes import draw_episodes
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.playing import roll_out
from rankgym.evaluation.scoring import dev_scores

PROGRESS, LOGS = "unfinished.pt", "tensorboard"
DEV_EPISODES, _CHECKPOINTS, _TRAIN_EPISODES = 64, 12, 16


class Checkpoints:
    """Scores an `agent` on the `dev` env at even intervals of a run of so many `steps`."""

    def __init__(self, agent: Trained, dev: RankingConstraintEnv, steps: int, bar: tqdm) -> None:
        self.agent, self.dev, self.steps, self.bar = agent, dev, steps, bar
        # All that `resume` needs. `stage` is whatever the running algorithm has put there.
        self.state: dict[str, Any] = {"done": 0, "curve": [], "best": {}, "stage": {}}
        self.file: Path | None = None
        self.writer: Any = None
        self._first_logged = 0

    @property
    def done(self) -> int:
        """The env steps so far."""
        return int(self.state["done"])

    def save_to(self, folder: Path, identity: str, saved: dict[str, Any] | None) -> None:
        """Write each checkpoint into the `folder`, carrying on from what was `saved` there."""
        require("tensorboard", "rl")
        self.file, self.state = folder / PROGRESS, saved or self.state | {"identity": identity}
        # Whatever an earlier run logged from this step on is no part of this one.
        self._first_logged = self.done + bool(saved)
        self.bar.update(self.done)

    def advance(self, steps: int) -> bool:
        """Count so many more env `steps`. Returns whether a checkpoint is due."""
        self.state["done"] += steps
        self.bar.update(steps)
        return self.done >= len(self.state["curve"]) * self.steps / _CHECKPOINTS

    def take(self, stage: dict[str, Any]) -> None:
        """Score the agent as it is now. `stage` is what its algorithm needs to carry on."""
        state, scores = self.state, dev_scores(self.agent.changed(), self.dev, DEV_EPISODES)
        if all(scores["objective"] > point["objective"] for point in state["curve"]):
            state["best"] = {"weights": copy.deepcopy(self.agent.weights()), "steps": self.done}
            self.bar.set_postfix_str(f"best dev regret {scores['regret']:.3g}")
        state["curve"].append({"steps": self.done, **{k: float(v) for k, v in scores.items()}})
        state["stage"] = stage
        if self.file:
            torch.save(state, content := io.BytesIO())  # On a file it hides a full disk's error.
            write_bytes(self.file, content.getvalue())
            self._log(self.file.with_name(LOGS), scores)

    def go_back_to_best(self) -> None:
        """Give the agent the weights that did best on dev, and the record of its training."""
        self.agent.set_weights(self.state["best"]["weights"])
        self.agent.params |= {"steps": self.done, "best_at": self.state["best"]["steps"]}
        self.agent.curve = pd.DataFrame(self.state["curve"])

    def close(self) -> None:
        if self.writer:
            self.writer.close()

    def _log(self, folder: Path, scores: Any) -> None:
        """Only after the checkpoint is written: on a full disk the writer's thread would crash."""
        from torch.utils.tensorboard import SummaryWriter

        self.writer = self.writer or SummaryWriter(str(folder), purge_step=self._first_logged)
        logged = {"train/return": self._train_return(), "dev/return": scores["objective"]}
        logged |= {f"dev/{name}": scores[name] for name in ("regret", "targets_met")}
        for name, value in logged.items():
            self.writer.add_scalar(name, value, self.done)
        self.writer.flush()

    def _train_return(self) -> float:
        """Of the agent as it would be deployed, which explores no more."""
        env = self.dev.variant(split="train")
        count = 1 if env.task.is_long else _TRAIN_EPISODES
        episodes = draw_episodes(env.task, "train", False, count, 0)
        played = roll_out(self.agent.changed(), env, episodes, 0)
        return float(np.mean(objectives(env.task, "train", episodes, played)))


def read_progress(file: Path, identity: str, force: bool) -> dict[str, Any] | None:
    """What an unfinished run of this very training left in `file`. `force` ignores any other's."""
    if not file.exists():
        return None
    try:
        saved = torch.load(file, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        saved = None
    if not isinstance(saved, dict) or saved.get("identity") != identity:
        if force:
            return None
        raise FileExistsError(
            f"{file} is from another training, with other data, settings or seed; run that one "
            "again to finish it, choose another folder, or pass --force to replace it"
        )
    return saved
