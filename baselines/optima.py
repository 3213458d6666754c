"""`python baselines/optima.py`: solve the published tasks' scored episodes, and ship the optima."""

from pathlib import Path

from tqdm import tqdm

from rankgym.evaluation.benchmark.execution import solve_part
from rankgym.evaluation.benchmark.experiment import read_experiment
from rankgym.evaluation.benchmark.optima import case_of, ship_optima

jobs = read_experiment(Path(__file__).with_name("controllers.toml"))
cases = {case_of(job.run): job for job in jobs}
ship_optima(
    {case: solve_part(job.run, job.task, 0, 1, traced=False) for case, job in tqdm(cases.items())}
)
