"""Running what an experiment still lacks."""

import sys
from pathlib import Path

from tqdm import tqdm

from rankgym.benchmark.experiment import Job
from rankgym.benchmark.store import Store
from rankgym.benchmark.workers import run_locally, run_on_cluster


def run_benchmark(
    jobs: list[Job], folder: Path, workers: int | None = None, scheduler: str | None = None
) -> int:
    """Store each missing run in `folder` as it finishes. Returns how many failed."""
    store = Store(folder)
    store.begin([job.run.key for job in jobs])
    pending = [job for job in jobs if not store.has(job.run.key)]
    if len(pending) < len(jobs):
        print(f"{len(jobs) - len(pending)} of {len(jobs)} runs are already stored", file=sys.stderr)
    if not pending:
        return 0
    outcomes = run_on_cluster(pending, scheduler) if scheduler else run_locally(pending, workers)
    failed = 0
    for outcome in tqdm(outcomes, total=len(pending), unit="run", disable=None):
        if outcome.error:
            failed += 1
            log = store.put_failure(outcome.run.key, f"{outcome.run}\n{outcome.error}")
            cause = outcome.error.strip().splitlines()[-1]
            tqdm.write(f"failed: {outcome.run}: {cause} (see {log})", file=sys.stderr)
        else:
            store.put(outcome.run.key, outcome.result, outcome.agent_files)
    return failed
