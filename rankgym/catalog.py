"""The named tasks. A new one is a module in `rankgym.datasets` and an entry here."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

GENERIC_ID = "RankConstraint-v0"
DEFAULT_TASK = "KuaiRecSim"

Groups = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class NamedTask:
    """A data set with its constraints.

    Each target is `boost` times the group's unconstrained exposure on `boost_split`, plus
    `equal_share` of an equal share of all exposure. The paper's own `targets` take their place
    where it lists them. A task with none of these has goals in `keywords`, as a user gives them.
    """

    module: str  # in `datasets.real` if it is `downloaded`, else in `datasets.simulated`
    summary: str
    size: str  # steps x items
    _: KW_ONLY
    groups: Groups | None = None  # None: the data set's own
    boost: tuple[float, ...] = ()
    boost_split: str = "train"
    equal_share: float = 0.0
    targets: tuple[float, ...] | None = None
    temporal: bool = False
    horizon: int | None = None
    cutoff: int | None = None
    downloaded: bool = False
    version: int = 0
    keywords: dict[str, Any] = field(default_factory=dict)  # as a user would give them


_KUAIREC_GROUPS = ((1, 2), (2, 3))
_TRIPLES = ((0, 1, 2), (3, 4, 5))
_BOOSTED_GENRES = ("Animation", "Horror", "Musical", "Mystery")

# fmt: off
# Impressions a day: 1.2 to 1.6 times what each seller gets on a mean train day.
TRAFFIC_PROMISES = {
    "s03": 112, "s05": 80, "s08": 55, "s11": 215, "s12": 105, "s13": 70,
    "s27": 70, "s29": 17, "s30": 50, "s34": 95, "s37": 52, "s38": 55,
}
TASKS = {
    "KuaiRec": NamedTask(
        "kuairec", "Real watch ratios of short videos", "283 x 50",
        groups=_KUAIREC_GROUPS, boost=(1.1, 3.0), boost_split="test", downloaded=True),
    "TvAudience": NamedTask(
        "tv_audience", "Real TV viewing, in time order", "48 x 20", temporal=True, downloaded=True,
        groups=((2,),), boost=(2.0,), boost_split="test", targets=(20.57836210057572,)),
    "LastFM": NamedTask(
        "lastfm", "The paper's Last.fm scores, in time order", "600 x 50",
        groups=((3,), (1,)), boost=(10.0,), boost_split="test", temporal=True, cutoff=16,
        targets=(132.09523809523796, 133.77976190476173), downloaded=True),
    "EarlyLate": NamedTask(
        "early_late", "Synthetic: one group is cheap early, the other late", "400 x 8",
        groups=((4, 5), (6, 7)), boost=(1.5,), boost_split="test", temporal=True,
        targets=(190.35714285714346, 190.35714285714346)),
    "KuaiRecSim": NamedTask(
        "kuairec_sim", "Simulated, with KuaiRec's statistics", "283 x 50",
        groups=_KUAIREC_GROUPS, boost=(1.1, 3.0), boost_split="test"),
    "Seasonal": NamedTask(
        "seasonal", "Simulated daily cycles with a hidden level", "288 x 30",
        groups=_TRIPLES, boost=(1.8,), temporal=True),
    "Shift": NamedTask(
        "shift", "Simulated tastes that change at an unknown time", "300 x 30",
        groups=_TRIPLES, boost=(1.8,), temporal=True),
    "Marketplace": NamedTask(
        "marketplace", "Simulated: 20 providers with exposure floors", "2000 x 1000",
        boost=(0.4,), equal_share=0.5, horizon=2000, cutoff=20),
    "MovieLens": NamedTask(
        "movielens", "Real film ratings, day by day", "a day x 100", cutoff=10, downloaded=True,
        keywords={"period": "day", "boost": dict.fromkeys(_BOOSTED_GENRES, 2.0)}),
    "Traffic": NamedTask(
        "traffic", "Simulated: 12 sellers with daily promises", "a day x 50", cutoff=10,
        keywords={"period": "day", "exposure": "impressions", "targets": TRAFFIC_PROMISES}),
    "Clicks": NamedTask(
        "clicks", "Simulated: a biased estimate, and targets in clicks", "300 x 30",
        groups=(tuple(range(5)), tuple(range(5, 10))), temporal=True, cutoff=10,
        keywords={"progress": "clicks", "boost": 2.0}),
    "Retention": NamedTask(
        "retention", "Simulated: providers leave if they are shown too little", "6 x 50 x 24",
        temporal=True, cutoff=5, keywords={"season": 6, "share": 0.13}),
    "Churn": NamedTask(
        "churn", "Simulated: users leave after worse pages", "60 x 8 x 30",
        groups=_TRIPLES, boost=(4.0,), temporal=True, cutoff=5, keywords={"session": 8}),
    "Fatigue": NamedTask(
        "fatigue", "Simulated: items wear when they are shown", "300 x 30",
        groups=_TRIPLES, temporal=True, cutoff=5,
        keywords={"share": 45 / 685}),  # 300 requests hand out 685.
}
# fmt: on


def env_id(name: str) -> str:
    return f"RankConstraint-{name}-v{TASKS[name].version}"


def find_task(name: str) -> str:
    """The key in `TASKS` for a task's name or env id, in any case."""
    for known in TASKS:
        if name.lower().removeprefix("rankgym:") in (known.lower(), env_id(known).lower()):
            return known
    raise ValueError(f"unknown task {name!r}; give a .toml file or one of {', '.join(TASKS)}")
