"""Training the network that `pretrained` ships."""

from rankgym.agents.agent import layers_of
from rankgym.agents.seats import SeatsVecEnv
from rankgym.agents.training import new_model, one_thread
from rankgym.controllers.network import Layers
from rankgym.practice.curriculum import generated_classroom
from rankgym.progress import progress
from rankgym.recipes import Recipe

_STEPS_PER_UPDATE = 32


def pretrain(problems: int, samples: int, seed: int) -> Layers:
    """PPO's default recipe, on so many generated `problems` at once, for so many `samples`."""
    with one_thread():
        rooms = map(generated_classroom, progress(range(problems), "generating", "problem"))
        envs = SeatsVecEnv(list(rooms))
        recipe = Recipe(hyperparameters={"n_steps": _STEPS_PER_UPDATE, "batch_size": envs.num_envs})
        model = new_model(envs, recipe, seed)
        ticks = progress(
            range(samples // envs.num_envs + _STEPS_PER_UPDATE + 1), "training", "step"
        )
        model.learn(samples, lambda *_: next(ticks, None) is not None)
    return layers_of(model)
