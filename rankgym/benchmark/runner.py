"""Running what an experiment still lacks."""

import sys

from tqdm import tqdm

from rankgym.benchmark.code import loaded_modules
from rankgym.benchmark.experiment import Job
from rankgym.benchmark.store import Store
from rankgym.benchmark.workers import run_locally, run_on_cluster
from rankgym.progress import progress


def run_benchmark(
    jobs: list[Job], store: Store, workers: int | None = None, scheduler: str | None = None
) -> int:
    """Store each missing run as it finishes. Returns how many failed."""
    pending = [job for job in jobs if not store.has(job.run.key)]
    store.begin([job.run.key for job in jobs], [job.run.key for job in pending])
    if len(pending) < len(jobs):
        print(f"{len(jobs) - len(pending)} of {len(jobs)} runs are already stored", file=sys.stderr)
    if not pending:
        return 0
    outcomes = run_on_cluster(pending, scheduler) if scheduler else run_locally(pending, workers)
    failed = 0
    for outcome in progress(outcomes, "running", "run", len(pending)):
        if outcome.error:
            failed += 1
            log = store.put_failure(outcome.run.key, f"{outcome.run}\n{outcome.error}")
            cause = outcome.error.strip().splitlines()[-1]
            tqdm.write(f"failed: {outcome.run}: {cause} (see {log})", file=sys.stderr)
        else:
            if (
                outcome.run.imports_dynamically
            ):  # What was loaded here reached the worker as values.
                outcome.result["modules"] |= loaded_modules()
            store.put(outcome.run.key, outcome.result, outcome.agent_files)
    return failed
