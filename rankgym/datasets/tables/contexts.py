"""What wide and long tables share: which rows are one context, and in what order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rankgym.checks import listing
from rankgym.datasets.tables.cells import read_ids
from rankgym.datasets.tables.roles import only
from rankgym.datasets.tables.times import read_time_order


@dataclass(frozen=True)
class Reading:
    """The user's answers about a table."""

    columns: dict[str, Any]
    decimal: str | None
    duplicates: str | None
    date_format: str | None
    temporal: bool


def context_codes(frame: pd.DataFrame, header: list[str], key: list[int]) -> np.ndarray:
    codes = np.zeros(len(frame), np.int64)
    for column in key:
        part, ids = read_ids(frame[column], header[column])
        codes = part if len(key) == 1 else pd.factorize(codes * len(ids) + part)[0]
    return codes


def in_time_order(
    contexts: np.ndarray,
    frame: pd.DataFrame,
    header: list[str],
    roles: dict[str, list[int]],
    reading: Reading,
) -> np.ndarray:
    """Renumber the contexts by their earliest time, where order matters and a column gives it."""
    if not (reading.temporal and roles["time"]):
        return contexts
    columns = roles["time"] if "time" in reading.columns else [only("time", roles, header)]
    times = [read_time_order(frame[c], header[c], reading.date_format) for c in reversed(columns)]
    return np.argsort(pd.unique(contexts[np.lexsort(times)]))[contexts]


def check_repeats(
    repeats: pd.Series, what: str, header: list[str], roles: dict[str, list[int]], reading: Reading
) -> None:
    if repeats.any() and reading.duplicates is None:
        both = [header[column] for column in roles["context"] + roles["time"][:1]]
        apart = f", or name {both} as the context in columns" * bool(
            roles["time"] and roles["item"]
        )
        raise ValueError(
            f"{repeats.sum():,} duplicate rows repeat {what}, first on line {repeats.idxmax()}; "
            f"set duplicates='mean' to average them{apart}"
        )


def describe(
    form: str,
    frame: pd.DataFrame,
    header: list[str],
    used: dict[str, list[int]],
    repeats: pd.Series,
    reading: Reading,
) -> str:
    parts = [f"a {form} table of {len(frame):,} rows"]
    for role, columns in used.items():
        if columns:
            unused = " (not used for order: temporal is off)" * (
                role == "time" and not reading.temporal
            )
            parts.append(f"{role}: {listing(repr(header[column]) for column in columns)}{unused}")
    if reading.temporal and not used["time"]:
        parts.append("no time column, so the rows' order is taken as time")
    if repeats.any():
        parts.append(f"{repeats.sum():,} duplicates averaged")
    return "; ".join(parts)
