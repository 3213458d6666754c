"""One period's books."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from rankgym.checks import check_array, check_count
from rankgym.problem import Problem
from rankgym.solvers.rules import MET_WITHIN


@dataclass
class Books:
    """What a period has asked for and gathered so far."""

    amounts: np.ndarray  # (m,), the targets; 0 where one follows the traffic
    shares: np.ndarray  # (m,)
    exposure: np.ndarray  # (m,)
    prices: np.ndarray  # (m,), behind the last ranking
    present: np.ndarray  # (m,), in a season
    supply: float = 0.0  # all exposure handed out, where a target follows the traffic
    step: int = 0
    period: int = 0  # in a season
    start: datetime | None = None  # these three under a calendar, once a request has come
    end: datetime | None = None
    last: datetime | None = None

    @classmethod
    def opening(cls, problem: Problem) -> "Books":
        rules, m = problem.rules, problem.n_constraints
        goals = rules.amounts.copy(), rules.shares.copy()
        return cls(*goals, np.zeros(m), np.zeros(m), np.ones(m, bool))

    @property
    def targets(self) -> np.ndarray:
        return self.amounts + self.shares * self.supply

    def copy(self) -> "Books":
        """Books to write in, while these stay as they are."""
        copied = Books(*vars(self).values())
        copied.exposure = self.exposure.copy()
        return copied

    def following(self, problem: Problem) -> "Books":
        """The next period's books. In a season, the groups that fell short have left."""
        opened = Books.opening(problem)
        if self.period + 1 >= problem.season:
            return opened
        met = self.targets - self.exposure <= MET_WITHIN * np.abs(self.targets)
        return replace(opened, period=self.period + 1, present=self.present & met)

    def holds(self, moment: datetime) -> bool:
        return self.start is not None and self.end is not None and self.start <= moment < self.end

    def parts(self) -> dict[str, Any]:
        """For a file."""
        return {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_parts(cls, parts: dict[str, Any], problem: Problem) -> "Books":
        """Undo `parts`. Format 1 has only the step and the exposure."""
        values, shape = vars(cls.opening(problem)), problem.targets.shape
        values |= {name: parts[name] for name in values if name in parts}
        values |= {"step": parts["step"], "exposure": parts["exposure"]}
        for name in ("amounts", "shares", "exposure", "present"):
            values[name] = check_array(name, values[name], shape)
        check_array("prices", np.nan_to_num(values["prices"]), shape)
        check_array("supply", values["supply"], ())
        for name, most in (("step", problem.horizon), ("period", max(problem.season - 1, 0))):
            check_count(name, values[name], least=0)
            if values[name] > most and not (name == "step" and problem.calendar):
                raise ValueError(f"its {name} is {values[name]}, which is past {most}")
        for name in ("start", "end", "last"):
            values[name] = values[name] and datetime.fromisoformat(values[name])
        return cls(**values | {"present": values["present"] > 0})
