"""Guessing which columns tell when a row happened, and making one time of them."""

import re

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.reading import Reading
from rankgym.datasets.tables.roles import Roles, plain
from rankgym.datasets.tables.table import Column
from rankgym.datasets.tables.times import CLOCK, Times, in_utc, read_times


def time_columns(roles: Roles, reading: Reading) -> list[Column]:
    """The times, and what completes them: a time of day, or the year of a bare month or week."""
    if "time" in reading.columns or not roles["time"]:
        return roles["time"]
    year = "year" if all(len(column.first) <= 2 for column in roles["time"]) else None
    rest = [c for c in roles["other"] if re.fullmatch(CLOCK, c.first) or plain(c.name) == year]
    return roles["time"] + rest


def one_time(columns: list[Column], reading: Reading) -> tuple[np.ndarray, list[Column]]:
    """Each row's moment in UTC or, failing that, its count; and the columns that give it."""
    given = "time" in reading.columns
    read = {column: read_times(column, reading) for column in columns}
    for column, times in read.items():
        is_hour = times.values.dtype.kind == "f" and "hour" in plain(column.name)
        if is_hour and np.fmax.reduce(times.values) <= 24:
            read[column] = Times(pd.to_timedelta(times.values, "h").to_numpy("m8[ns]"))
    moments, clocks = ([c for c in read if read[c].values.dtype.kind == kind] for kind in "Mm")
    dates = [c for c in moments if not (read[c].values > read[c].values.astype("M8[D]")).any()]
    if len(moments) == len(dates) == len(clocks) == 1:
        times = read[dates[0]]._replace(values=read[dates[0]].values + read[clocks[0]].values)
        return in_utc(times, dates[0], reading.timezone), dates + clocks
    if given and len(columns) > 1 and reading.period is None:
        frame = pd.DataFrame({index: read[each].values for index, each in enumerate(columns)})
        return frame.groupby(list(frame)).ngroup().to_numpy(float), columns

    # Of several times that agree on the order, the finest says all that the others do.
    rivals = moments or columns
    if dates == rivals != columns:  # Whatever changes within a day may order it.
        days = pd.DataFrame({column: read[column].values for column in read}).groupby(
            read[dates[0]].values
        )
        rivals = [column for column in read if column in dates or days[column].nunique().max() > 1]
    finest = rivals[0]
    if len(rivals) > 1:
        finest = max(rivals, key=lambda column: len(pd.unique(read[column].values)))
        order = np.argsort(read[finest].values)[: np.count_nonzero(~pd.isna(read[finest].values))]
        if any((read[c].values[order[1:]] < read[c].values[order[:-1]]).any() for c in rivals):
            raise ValueError(
                f"which of {listing(rivals)} is the time? Name it, as in columns={{'time': ...}}; "
                "or list several there, the coarsest first"
            )
    values = in_utc(read[finest], finest, reading.timezone)
    if finest in clocks and not given and (values[1:] < values[:-1]).any():
        raise ValueError(
            f"column {finest} gives the time of day but no date; set "
            f"{reading.advice(ignore=[finest.name])} to do without it, or "
            f"{reading.advice(time=finest.name)} if all rows are of one day"
        )
    return values, [finest]
