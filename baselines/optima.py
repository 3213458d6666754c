"""`python baselines/optima.py`: solve the published tasks' scored episodes, and ship the optima."""

from pathlib import Path

from tqdm import tqdm

from rankgym.envs.optimum import episode_key, optimum
from rankgym.evaluation.benchmark.execution import scored_episodes
from rankgym.evaluation.benchmark.experiment import read_experiment
from rankgym.evaluation.benchmark.optima import case_of, ship_optima

jobs = read_experiment(Path(__file__).with_name("controllers.toml"))
cases = {case_of(job.run): job for job in jobs}
by_case = {}
for case, job in tqdm(cases.items()):
    episodes = scored_episodes(job.run, job.task)
    by_case[case] = {episode_key(*each): optimum(job.task, *each) for each in episodes}
ship_optima(by_case)
