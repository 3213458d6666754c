"""Running what an experiment still lacks, on local cores or on a Dask cluster."""

import inspect
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cloudpickle
import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from tqdm import tqdm

from rankgym._core.checks import require
from rankgym._core.progress import progress
from rankgym.evaluation.benchmark.code import is_own
from rankgym.evaluation.benchmark.execution import Outcome, execute, solve_part, watched_files
from rankgym.evaluation.benchmark.experiment import Job
from rankgym.evaluation.benchmark.optima import SharedOptima
from rankgym.evaluation.benchmark.store import Store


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
            # What was loaded here reached the worker as values.
            outcome.result["modules"] |= watched_files(outcome.run)
            store.put(outcome.run.key, outcome.result, outcome.agent_files)
    return failed


def run_locally(jobs: list[Job], workers: int | None) -> Iterator[Outcome]:
    def pool(return_as: str) -> joblib.Parallel:
        # Memory maps would make the arrays read-only, which compiles everything again.
        settings = {"max_nbytes": None, "batch_size": 1, "return_as": return_as}
        return joblib.Parallel(workers, **settings, initializer=_end_with, initargs=(os.getpid(),))

    def in_pool(batch: list[Job]) -> Iterator[Outcome]:
        given = ((job.run, job.task, _pickled(job), optima.needed_by(job)) for job in batch)
        return pool("generator_unordered")(joblib.delayed(execute)(*each) for each in given)

    # joblib replaces a worker whose memory has grown, as it does on importing torch. No harm done.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    left = {job.run.key: job for job in jobs}
    workers = workers or joblib.cpu_count()
    optima = SharedOptima(jobs, workers)
    with suppress(TerminatedWorkerError):  # The runs will show which task does that.
        solve = joblib.delayed(solve_part)
        optima.collect(
            pool("generator")(solve(job.run, job.task, *which) for job, which in optima.parts)
        )
    while left:
        try:
            for outcome in in_pool(list(left.values())):
                del left[outcome.run.key]
                yield outcome
        except TerminatedWorkerError:
            # A dying process takes the pool with it. Run the suspects alone to find which it was.
            for key in list(left)[: 2 * workers]:
                job = left.pop(key)
                try:
                    yield from in_pool([job])
                except TerminatedWorkerError:
                    yield Outcome(job.run, error="its process died: out of memory, or a crash")


def _end_with(parent: int) -> None:
    """A killed benchmark cannot stop its workers, so each watches for itself."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":  # Elsewhere an orphan keeps its parent's id.
        threading.Thread(target=watch, daemon=True).start()


def run_on_cluster(jobs: list[Job], address: str) -> Iterator[Outcome]:
    require("distributed", "cluster")
    from distributed import Client, as_completed

    with Client(address, timeout=10) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Submitted, not scattered: the scheduler keeps a copy, so losing a worker loses no data.
        tasks = {job.run.data_hash: job.task for job in jobs}
        loaded = {
            digest: client.submit(cloudpickle.loads, cloudpickle.dumps(task), pure=False)
            for digest, task in tasks.items()
        }
        submit, optima = (
            partial(client.submit, pure=False),
            SharedOptima(jobs, len(client.ncores())),
        )
        parts = [
            submit(solve_part, job.run, loaded[job.run.data_hash], *which)
            for job, which in optima.parts
        ]
        optima.collect({} if part.exception() else part.result() for part in parts)
        futures = {
            submit(
                execute, job.run, loaded[job.run.data_hash], _pickled(job), optima.needed_by(job)
            ): job
            for job in jobs
        }
        for future in as_completed(futures):
            try:
                yield future.result()
            except Exception as error:
                yield Outcome(futures[future].run, error=f"{type(error).__name__}: {error}")


def _pickled(job: Job) -> bytes:
    """The policy, with its module's code if that is the user's own: workers cannot import it."""
    named = sys.modules.get(job.run.kind.rpartition(":")[0])
    for module in (named, inspect.getmodule(job.policy)) if named else ():
        file = getattr(module, "__file__", None)
        if file and is_own(Path(file)):
            cloudpickle.register_pickle_by_value(module)
    return cloudpickle.dumps(job.policy)
