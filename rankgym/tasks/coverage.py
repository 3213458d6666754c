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
_STRAGGLERS = 2  # So many requests after a log's end do not make its last period whole.
_WEEKS_AROUND = np.array([-4, -3, -2, -1, 1, 2, 3, 4]) * np.timedelta64(7, "D")


def whole_periods(splits: Splits, calendar: Calendar) -> tuple[Splits, list[str]]:
    """The splits without a first or last period that is cut short, and a note of each."""
    given, splits = splits, {name: _without_strays(log, calendar) for name, log in splits.items()}
    by_period = [times for split in splits.values() for times in _times_by_period(split)]
    edges = np.array([list(map(as_time, calendar.bounds(as_moment(t[0])))) for t in by_period])
    firsts = np.cumsum([0] + [len(_times_by_period(split)) for split in splits.values()])
    inner = np.setdiff1d(np.arange(len(by_period)), [firsts[:-1], firsts[1:] - 1])
    late = _cut_short(by_period, edges[:, 0], firsts[:-1], inner)
    early = _cut_short(by_period, edges[:, 1], firsts[1:] - 1, inner)
    kept, notes = {}, []
    for (name, split), (first, stop) in zip(splits.items(), pairwise(firsts), strict=True):
        span = by_period[first][0], by_period[stop - 1][-1]
        strays = [t for t in _times_by_period(given[name]) if not span[0] <= t[0] <= span[1]]
        cut = [by_period[period] for period in {first} & late | {stop - 1} & early]
        notes += [_partial_note(times, calendar) for times in strays + cut]
        ends = int(first in late), stop - first - (stop - 1 in early)
        if ends[0] >= ends[1]:
            raise ValueError(f"{split_label(name)} covers no {calendar.period} in full")
        kept[name] = split.whole_periods(*ends)
    return kept, sorted(notes)


def _partial_note(times: np.ndarray, calendar: Calendar) -> str:
    first, last = (f"{calendar.local(as_moment(t)):%Y-%m-%d %H:%M}" for t in times[[0, -1]])
    return (
        f"left out {calendar.name(calendar.bounds(as_moment(times[0]))[0])}, which the log covers "
        f"only in part: {len(times):,} requests, from {first} to {last}"
    )


def _times_by_period(requests: Requests) -> list[np.ndarray]:
    assert requests.times is not None and requests.periods is not None
    return np.split(requests.times, requests.periods[1:-1])


def _without_strays(log: Requests, calendar: Calendar) -> Requests:
    """The log without the odd requests that an empty period parts from its start or its end."""
    by_period = _times_by_period(log)
    counts = np.array(list(map(len, by_period)))
    busy = np.flatnonzero(10 * counts >= np.median(counts))
    bounds = [calendar.bounds(as_moment(times[0])) for times in by_period]
    breaks = 1 + np.flatnonzero([one[1] < other[0] for one, other in pairwise(bounds)])
    first, stop = breaks[breaks <= busy[0]], breaks[breaks > busy[-1]]
    if not (len(first) or len(stop)):
        return log
    return log.whole_periods(first.max(initial=0), stop.min(initial=len(counts)))


def _cut_short(
    by_period: list[np.ndarray], edges: np.ndarray, outer: np.ndarray, inner: np.ndarray
) -> set[int]:
    """Those of the `outer` periods that lack too many requests at their `edges`."""
    distances = [np.sort(np.abs(t - edge)) for t, edge in zip(by_period, edges, strict=True)]
    counts = np.array(list(map(len, distances)))
    whole = inner if len(inner) else np.arange(len(counts))
    usual = np.sort(np.concatenate([distances[period] for period in whole]))
    if usual[0] == usual[-1]:  # Days with no times of day: only the counts tell.
        return {p for p in outer if counts[p] < counts[whole].min() / 2 - _TOO_SILENT}

    def missing(skipped: int) -> np.ndarray:
        """The requests that would have come beyond all but the `skipped` outermost."""
        silences = [each[min(skipped, len(each) - 1)] for each in distances]
        share = np.searchsorted(usual, silences) / len(usual)
        size = np.maximum(counts / np.maximum(1 - share, 1e-9), np.median(counts[whole]) / 3)
        return share * size

    # An outage in a whole period must not make long silences seem usual.
    gaps = np.minimum(missing(0)[whole], 3 * (np.median(missing(0)[whole]) + 1))
    usual_gap = (gaps.sum() + _ASSUMED_PERIODS) / (len(gaps) - 1 + _ASSUMED_PERIODS)
    times = np.sort(np.concatenate(by_period))
    return {
        period
        for skipped in (0, _STRAGGLERS)
        for period in outer
        if missing(skipped)[period] > (_TOO_SILENT + 4 * skipped) * usual_gap
        and not _is_silent_each_week(times, edges[period], by_period[period], skipped)
    }


def _is_silent_each_week(
    times: np.ndarray, edge: np.datetime64, own: np.ndarray, skipped: int
) -> bool:
    """Whether the hours between a period's `edge` and its requests are closing hours."""
    outermost = own[np.argsort(np.abs(own - edge))[min(skipped, len(own) - 1)]]
    starts, ends = min(edge, outermost) + _WEEKS_AROUND, max(edge, outermost) + _WEEKS_AROUND
    counts = np.searchsorted(times, ends) - np.searchsorted(times, starts, "right")
    counts = counts[(starts >= times[0]) & (ends <= times[-1])]
    return len(counts) > 0 and np.median(counts) <= 1 + skipped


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
    by_period = _times_by_period(_without_strays(log, calendar))
    bounds = [calendar.bounds(as_moment(times[0])) for times in by_period]
    length = bounds[0][1] - bounds[0][0]
    check_limit("steps", (bounds[-1][0] - bounds[0][0]) // length, f"the log's {calendar.period}s")
    for (_, moment), (next_start, _) in pairwise(bounds):
        while moment < next_start:
            yield as_time(moment)
            moment = calendar.bounds(moment)[1]


def empty_note(starts: np.ndarray, calendar: Calendar) -> str:
    names = listing(calendar.name(as_moment(start)) for start in starts)
    return f"no requests came in {names}, so amounts promised for then count as missed"
