"""What the oracles for clicks and for seasons assume. A task that breaks it is refused."""

from rankgym.tasks.task import Task

MOST_GROUPS_IN_A_SEASON = 8


def check_assumptions(task: Task) -> None:
    problem = task.problem
    if problem.clicks and problem.exposure_weights[0] > 1:
        raise ValueError(
            "under progress='clicks', exposure_weights are the chances of a look, at most 1"
        )
    if problem.season:
        _check_season(task)


def _check_season(task: Task) -> None:
    problem = task.problem
    if problem.n_constraints > MOST_GROUPS_IN_A_SEASON:
        raise ValueError(
            f"a season takes at most {MOST_GROUPS_IN_A_SEASON} groups, not "
            f"{problem.n_constraints}: for m groups, its oracle weighs 3^m plans in each period"
        )
    if problem.clicks:
        raise ValueError(
            "season does not go with progress='clicks': luck would decide who stays, so the "
            "oracle would be no bound; use progress='impact', which counts expected clicks"
        )
    needs_more_to_help = "a season's oracle needs more items never to hurt, so it refuses"
    if problem.normalised:
        raise ValueError(f"{needs_more_to_help} utility='ndcg'")
    if (problem.layout.weights < 0).any():
        raise ValueError(f"{needs_more_to_help} negative weights")
    for split in task.requests:
        truth = task.lists(split, truth=True).scores
        if ((truth < 0) & (truth > -float("inf"))).any():
            raise ValueError(f"{needs_more_to_help} the negative relevance in the {split} split")
        if task.temporal and task.periods(split) < problem.season:
            raise ValueError(
                f"season is {problem.season}, but the {split} split has only "
                f"{task.periods(split)} periods"
            )
