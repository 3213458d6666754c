"""Calendar periods around the oddest changes of the clocks."""

import pandas as pd
import pytest

from rankgym._core.calendars import PERIODS, Calendar


@pytest.mark.parametrize("period", PERIODS)
@pytest.mark.parametrize(
    ("timezone", "day"),
    [
        ("Australia/Lord_Howe", "2025-04-05"),  # back by half an hour
        ("Australia/Lord_Howe", "2025-10-04"),  # forward by half an hour
        ("America/St_Johns", "2009-11-01"),  # back from 00:01 into the month before
        ("America/Santiago", "2025-09-07"),  # no midnight
        ("America/Havana", "2025-11-02"),  # two midnights
        ("Pacific/Apia", "2011-12-30"),  # a day left out
    ],
)
def test_every_moment_is_within_its_period(period, timezone, day):
    """Cutting a log into periods would otherwise never end."""
    calendar = Calendar(period, timezone)
    for moment in pd.date_range(day, periods=144, freq="10min", tz="UTC").to_pydatetime():
        start, end = calendar.bounds(moment)
        assert start <= moment < end


@pytest.mark.parametrize("day", ["2025-04-05", "2025-10-04"])
def test_hours_do_not_overlap_when_clocks_change_by_half_an_hour(day):
    moments = pd.date_range(day, periods=144, freq="10min", tz="UTC").to_pydatetime()
    hours = set(map(Calendar("hour", "Australia/Lord_Howe").bounds, moments))
    starts, ends = zip(*sorted(hours), strict=True)
    assert starts[1:] == ends[:-1]
