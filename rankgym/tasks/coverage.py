"""Which calendar periods a log covers only in part, and which not at all.

A log does not say when it began or ended. So a first or last period counts as cut short when far
more of its requests are missing from its outer end than in the periods between, which are whole.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rankgym._core.calendars import Calendar, as_moment, as_time
from rankgym._core.checks import check_limit, listing
from rankgym.datasets.requests import Requests, split_label

Splits = dict[str, Requests]
# If requests come at random, about one whole period in 300 is silent for this many usual gaps.
_TOO_SILENT = 6.5
_ASSUMED_PERIODS = 2  # They stand for random requests, where few whole periods show the usual gap.


def whole_periods(splits: Splits, calendar: Calendar) -> tuple[Splits, list[str]]:
    """The splits without a first or last period that is cut short, and a note of each."""
    by_period = [times for split in splits.values() for times in _times_by_period(split)]
    edges = np.array([list(map(as_time, calendar.bounds(as_moment(t[0])))) for t in by_period])
    firsts = np.cumsum([0] + [len(_times_by_period(split)) for split in splits.values()])
    inner = np.setdiff1d(np.arange(len(by_period)), [firsts[:-1], firsts[1:] - 1])
    late = _cut_short([t - start for t, start in zip(by_period, edges[:, 0], strict=True)], inner)
    early = _cut_short([end - t for t, end in zip(by_period, edges[:, 1], strict=True)], inner)
    kept, notes = {}, []
    for (name, split), (first, stop) in zip(splits.items(), pairwise(firsts), strict=True):
        for period in {first} & late | {stop - 1} & early:
            times, start = by_period[period], as_moment(edges[period, 0])
            span = " to ".join(
                f"{calendar.local(as_moment(t)):%Y-%m-%d %H:%M}" for t in times[[0, -1]]
            )
            notes.append(
                f"left out {calendar.name(start)}, which the log covers only in part: "
                f"{len(times):,} requests, from {span}"
            )
        ends = int(first in late), stop - first - (stop - 1 in early)
        if ends[0] >= ends[1]:
            raise ValueError(f"{split_label(name)} covers no {calendar.period} in full")
        kept[name] = split.whole_periods(*ends)
    return kept, sorted(notes)


def _times_by_period(requests: Requests) -> list[np.ndarray]:
    assert requests.times is not None and requests.periods is not None
    return np.split(requests.times, requests.periods[1:-1])


def _cut_short(from_edge: list[np.ndarray], inner: np.ndarray) -> set[int]:
    """The periods that lack too many requests at one end, given their distances from that end."""
    whole = inner if len(inner) else np.arange(len(from_edge))
    usual = np.sort(np.concatenate([from_edge[period] for period in whole]))
    silent = np.searchsorted(usual, [distances.min() for distances in from_edge]) / len(usual)
    missing = np.array(list(map(len, from_edge))) * silent / np.maximum(1 - silent, 1e-9)
    # An outage in a whole period must not make long silences seem usual.
    gaps = np.minimum(missing[whole], 3 * (np.median(missing[whole]) + 1))
    usual_gap = (gaps.sum() + _ASSUMED_PERIODS) / (len(gaps) - 1 + _ASSUMED_PERIODS)
    return set(np.flatnonzero(missing > _TOO_SILENT * usual_gap).tolist())


def empty_periods(logs: Splits, splits: Splits, calendar: Calendar) -> dict[str, np.ndarray]:
    """For each of the `splits`, the start of each of its periods in which no request came.

    Args:
        logs: The requests as they were given: in one table, or by split.
        splits: The whole periods, as train, dev and test.
        calendar: Their periods.
    """
    empty = {name: np.array(list(_between(log, calendar)), "M8[ns]") for name, log in logs.items()}
    if "all" not in empty:
        return empty
    ends = [_times_by_period(splits[name])[-1][-1] for name in ("train", "dev")]
    parts = np.split(empty["all"], np.searchsorted(empty["all"], ends))
    return dict(zip(splits, parts, strict=True))


def _between(log: Requests, calendar: Calendar) -> Iterator[np.datetime64]:
    bounds = [calendar.bounds(as_moment(times[0])) for times in _times_by_period(log)]
    length = bounds[0][1] - bounds[0][0]
    check_limit("steps", (bounds[-1][0] - bounds[0][0]) // length, f"the log's {calendar.period}s")
    for (_, moment), (next_start, _) in pairwise(bounds):
        while moment < next_start:
            yield as_time(moment)
            moment = calendar.bounds(moment)[1]


def empty_note(starts: np.ndarray, calendar: Calendar) -> str:
    names = listing(calendar.name(as_moment(start)) for start in starts)
    return f"no requests came in {names}, so amounts promised for then count as missed"
