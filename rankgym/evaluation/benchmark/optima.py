"""The optima that runs are scored against: those that ship, and the rest, solved once for all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rankgym._core.files import atomic_write
from rankgym._core.progress import progress
from rankgym.controllers.oracle import Oracle
from rankgym.envs.optimum import Optima, Played
from rankgym.evaluation.benchmark.experiment import Job, Run

SHIPPED = Path(__file__).with_name("optima.npz")
_PARTS = ("splits", "episodes", "utilities", "gathered", "gaps")


def case_of(run: Run) -> str:
    """Runs that share it have the same data, problem and episodes, to the last bit."""
    return f"{run.data_hash}-{run.episodes}-{run.episode_seed}"


def shipped_optima(case: str) -> Optima:
    """Each one's totals, and not its steps. Empty if the `case` is not of a published task."""
    with np.load(SHIPPED, allow_pickle=False) as file:
        columns = [file.get(f"{case}.{part}", ()) for part in _PARTS]
    return {
        (str(split), episode.tobytes()): Played(utility[None], gathered, gap=float(gap))
        for split, episode, utility, gathered, gap in zip(*columns, strict=True)
    }


def ship_optima(by_case: Mapping[str, Optima]) -> None:
    arrays: dict[str, Any] = {}
    for case, optima in by_case.items():
        rows = [
            (split, np.frombuffer(episode, np.uint8), best.utility.sum(), best.gathered, best.gap)
            for (split, episode), best in sorted(optima.items())
        ]
        columns = zip(_PARTS, zip(*rows, strict=True), strict=True)
        arrays |= {f"{case}.{part}": np.array(column) for part, column in columns}
    with atomic_write(SHIPPED) as file:
        np.savez_compressed(file, **arrays)


class SharedOptima:
    """What the `jobs` need. Those that do not ship are shared out between so many `workers`."""

    def __init__(self, jobs: list[Job], workers: int) -> None:
        self.shipped = {case: shipped_optima(case) for case in {case_of(job.run) for job in jobs}}
        self.found: dict[str, Optima] = defaultdict(dict)
        traced = {case_of(job.run) for job in jobs if _plays_the_optimum(job)}
        unsolved = {
            case_of(job.run): job
            for job in jobs
            if case_of(job.run) in traced or not self.shipped[case_of(job.run)]
        }
        parts = range(workers if workers > 1 else 0)  # One keeps its own plans from run to run.
        self.parts = [
            (job, (part, workers, case in traced))
            for case, job in unsolved.items()
            for part in parts
        ]

    def collect(self, solved: Iterable[Optima]) -> None:
        """Keep what `solve_part` gave for each of the `parts`."""
        shown = progress(iter(solved), "the oracle", "part", len(self.parts))
        for optima, (job, _) in zip(shown, self.parts, strict=True):
            self.found[case_of(job.run)] |= optima

    def needed_by(self, job: Job) -> Optima:
        found = self.found[case_of(job.run)]
        if _plays_the_optimum(job):
            return found
        untraced = {key: each._replace(exposure=None, prices=None) for key, each in found.items()}
        return self.shipped[case_of(job.run)] or untraced


def _plays_the_optimum(job: Job) -> bool:
    return isinstance(job.policy, type) and issubclass(job.policy, Oracle)
