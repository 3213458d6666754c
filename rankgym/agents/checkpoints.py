"""Scoring an agent on dev as it trains, keeping its best checkpoint, and saving as it goes."""

import copy
import io
import pickle
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from stable_baselines3.common.callbacks import BaseCallback
from tqdm import tqdm

from rankgym.agents.folder import Trained
from rankgym.envs.single import RankingConstraintEnv
from rankgym.evaluation.episodes import dev_scores
from rankgym.storage import write_bytes

PROGRESS = "unfinished.pt"
_CHECKPOINTS = 12


class KeepBest(BaseCallback):
    """Stops at the budget of env `steps`, each of which is `members` of SB3's."""

    def __init__(
        self, agent: Trained, dev: RankingConstraintEnv, steps: int, members: int, bar: tqdm
    ) -> None:
        super().__init__()
        self.agent, self.dev, self.steps, self.members, self.bar = agent, dev, steps, members, bar
        self.curve: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self.file: Path | None = None
        self.identity = ""

    def save_to(self, file: Path, identity: str, saved: dict[str, Any] | None) -> None:
        """Write each checkpoint to `file`, carrying on from what was `saved` there."""
        self.file, self.identity = file, identity
        if saved:
            model, self.curve, self.best = self.agent.model, saved["curve"], saved["best"]
            model.set_parameters(saved["parameters"])
            model.num_timesteps = saved["samples"]
            self.bar.update(model.num_timesteps // self.members)

    def _on_step(self) -> bool:
        done, stride = self.num_timesteps // self.members, self.model.n_envs // self.members
        self.bar.update(stride)
        last = done + stride > self.steps
        if last or done >= len(self.curve) * self.steps / _CHECKPOINTS:
            self._checkpoint(done)
        return not last

    def _checkpoint(self, done: int) -> None:
        scores = dev_scores(self.agent, self.dev)
        if all(scores["objective"] > point["objective"] for point in self.curve):
            self.best = {"weights": copy.deepcopy(self.model.policy.state_dict()), "steps": done}
            self.bar.set_postfix_str(f"best dev regret {scores['regret']:.3g}")
        self.curve.append({"steps": done, **{name: float(each) for name, each in scores.items()}})
        if self.file:
            state: dict[str, Any] = {
                "identity": self.identity,
                "curve": self.curve,
                "best": self.best,
            }
            state |= {"parameters": self.model.get_parameters(), "samples": self.num_timesteps}
            torch.save(state, content := io.BytesIO())  # On a file it hides a full disk's error.
            write_bytes(self.file, content.getvalue())

    def _on_training_end(self) -> None:
        self.model.policy.load_state_dict(self.best["weights"])
        done = self.num_timesteps // self.members
        self.agent.params |= {"steps": done, "best_at": self.best["steps"]}
        self.agent.curve = pd.DataFrame(self.curve)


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
