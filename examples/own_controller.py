"""Your own controller in a benchmark: `rankgym benchmark examples/own_controller.toml`."""

import numpy as np

from rankgym import controllers


class Anchored(controllers.Controller):
    """Starts from the prices that clear the training data, and corrects them by the pace needed."""

    defaults = {"gain": None}  # None: tune it on the dev split.
    remembers = False

    def learn(self, task):
        return {"prices": task.train_plan.prices}

    def candidates(self, task):
        return [{"gain": gain} for gain in controllers.log_grid(0.1, 10)]

    def decide(self, situation, memory):
        problem = self.problem
        steps_left = problem.horizon - situation.step[:, None]
        extra_pace = (problem.targets - situation.exposure) / steps_left
        extra_pace -= problem.targets / problem.horizon
        prices = self.learned["prices"] + self.params["gain"] * extra_pace
        return problem.best_ranking(situation.relevance, np.clip(prices, 0, problem.cost))


def anchored(train_env, dev_env, seed):
    """What a benchmark calls. It may return any policy, such as an agent that it has trained."""
    return Anchored(train_env, seed=seed)
