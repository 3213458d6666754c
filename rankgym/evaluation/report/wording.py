"""What a report says of each task, policy and column."""

from typing import Any

from rankgym.catalog import TASKS, env_id
from rankgym.recipes import SB3_ALGORITHMS

_POLICIES = {
    "unconstrained": "Sorts by relevance, and ignores the targets.",
    "logged": "The rankings that the platform really showed.",
    "fixed-price": "Pays a fixed price for each group's exposure, chosen on the training data.",
    "proportional": "Lifts each group by how far it lags behind an even pace.",
    "pid": "Lifts each group by its lag, the sum of that lag and its change, in a plain sort.",
    "myopic": "Treats each request as the last, and catches up with an even pace at once.",
    "stationary": "The paper's: raises a group's price whenever a request leaves it behind.",
    "predictive": "The paper's: moves the prices by one forecast of the exposure to come.",
    "cost-aware": "The paper's: moves the prices by several forecasts of the exposure to come.",
    "lookahead": "Solves for new prices at each request, from a forecast that it keeps updating.",
    "pretrained": "A network that ships with rankgym, trained on generated problems alone. "
    "Several kinds of them resemble the simulated tasks.",
    "informed": "Privileged: it is told how the world reacts, and plays online by that law. It "
    "shows how much room there is to learn.",
    "oracle": "Knows the whole episode in advance. No policy can expect to do better.",
    **{
        algo: f"{algo.upper()} from Stable-Baselines3, trained on the task."
        for algo in SB3_ALGORITHMS
    },
    "es": "The model-free network, trained on the task by evolution strategies.",
    **{
        f"sb3_mlp:{algo}": f"{algo.upper()} from Stable-Baselines3 with its own MlpPolicy, on the "
        "flat observation."
        for algo in ("ppo", "sac")
    },
}
_SETTINGS = {
    ("start", "clearing"): "Its prices start where the training data would just meet the targets.",
    ("start", "tune"): "Its first prices are zero or the training data's, as is better on dev.",
    ("correction", False): "It does not correct its estimate of relevance by the clicks.",
    ("let_go", False): "It tries to keep every provider.",
    ("action", "scores"): "It gives the ranking itself, with no solver.",
    ("plain", True): "It is the model-free network, with no learning aids.",
}
_TASKS = {
    "KuaiRecSim": "Its generator's seed was picked so that both targets bind",
    "EarlyLate": "Its test episode is its training episode, so it is part of no score",
}
COLUMNS = {
    "regret": "How much less the policy earns in an episode than the oracle, which knows the "
    "episode in advance. Earnings are the rankings' utility, less the cost of any missed target. "
    "It is the mean over test episodes and seeds. Lower is better.",
    "(… to …)": "The 95% interval of that mean on fresh data, over seeds too. There is none for "
    "one episode, or for a table that was stored without the resampled episodes that it needs.",
    "track": "What it could learn from. On the model-free track, only the env's observations and "
    "rewards, and the problem's definition. On the open track, also the training data itself.",
    "of the objective": "The regret as a share of the oracle's objective.",
    "behind the leader": "The extra regret on the same episodes, against the best policy other "
    "than the oracle, any privileged one and any with a †. If its interval holds 0, the two "
    "cannot be told apart.",
    "targets met": "The share of all targets, over groups and periods, that were reached.",
    "action": "What the policy gives: a score for each item, a price for each group, a ranking, "
    "or a lottery over rankings (matrix).",
    "aids": "The env's options that helped it to learn, such as a denser reward.",
    "µs per decision": "Microseconds to rank one request, on the machine that made the run.",
    "training steps": "The env steps that it trained for; a dash if none were counted.",
    "kept step": "The step of the checkpoint that was scored; a range if the seeds differ.",
    "seeds": "How many times it was tuned or trained anew.",
    "episodes": "How many distinct test episodes it played.",
}


def policy_line(run: dict[str, Any]) -> str:
    """From a stored run's `kind` and `settings`."""
    kind, settings = run["kind"], run["settings"]
    if kind not in _POLICIES:
        return f"Your own: {kind}."
    more = [text for (name, value), text in _SETTINGS.items() if settings.get(name) == value]
    return " ".join([_POLICIES[kind], *more])


def named_policy_line(name: str) -> str:
    """For a table's policy, of which only the name is known."""
    return _POLICIES.get(name, "Your own.")


def task_line(name: str, result: dict[str, Any] | None) -> str:
    """What is known of the task `name`, from one of its stored runs if there is any."""
    if not result or "task" not in result:
        return ""
    facts, task_id, sentences = result["task"], result["run"]["task_id"], []
    for known, named in TASKS.items():
        if env_id(known) == task_id:
            origin = task_id if known == name else f"made like {task_id}"
            sentences.append(f"{named.summary} ({origin})")
            sentences += [_TASKS[known]] if known in _TASKS else []
    period = f"{facts['horizon']:,} requests"
    if facts["period"]:
        period = f"a calendar {facts['period']} of about {period}"
    if facts["season"]:
        period = f"{facts['season']} periods in a row, each {period}"
    groups, unit = len(result["progress"]["targets"]), "clicks" if facts["clicks"] else "exposure"
    sentences.append(f"An episode is {period}, with up to {facts['items']:,} items to rank")
    sentences.append(
        f"{groups:,} {'groups have' if groups > 1 else 'group has'} a target in {unit}"
    )
    sentences += [note[:1].upper() + note[1:] for note in facts["notes"]]
    return ". ".join(sentences) + "."
