"""A log's columns for churn: each request's visit, and how readily its user leaves."""

from collections.abc import Mapping

import numpy as np

from rankgym._core.checks import listing
from rankgym.datasets.reading import Reading, as_list
from rankgym.datasets.tables.columns import Column, Table, first_rows, joint_codes, read_ids
from rankgym.datasets.tables.numbers import read_numbers
from rankgym.datasets.tables.roles import find_column, usual_role

# By the field of `Requests` that each gives.
VisitColumns = Mapping[str, Column]


def without_visit_columns(table: Table, reading: Reading) -> tuple[Table, VisitColumns]:
    """The columns that `session` and `churn` name, and the table in which to find other roles."""
    found = {}
    for field, keyword in (("visits", "session"), ("churn", "churn")):
        if isinstance(name := getattr(reading, keyword), str):
            if column := find_column(name, table.columns):
                found[field] = column
            elif not reading.is_truth:
                raise ValueError(
                    f"{keyword}={name!r} is not one of its columns: {listing(table.columns)}"
                )
    named = (name for names in reading.columns.values() for name in as_list(names))
    taken = {*found.values()} - {find_column(name, table.columns) for name in named}
    return table._replace(columns=[each for each in table.columns if each not in taken]), found


def read_visits(
    columns: VisitColumns, contexts: np.ndarray, table: Table, reading: Reading
) -> dict[str, np.ndarray]:
    """Each request's values, where `contexts` gives each row's request."""
    by_request = {}
    for field, column in columns.items():
        if field == "visits":
            # A log may number each user's visits from 1. A visitor with no id has not logged in.
            users = [read_ids(c, True) for c in table.columns if usual_role(c.name) == "user"]
            known = [codes for codes, names in users if "" not in names]
            values = joint_codes([read_ids(column)[0], *known]).astype(np.int64)
        else:
            values = read_numbers([column], reading.dialect.get("decimal"), table.sep)[:, 0]
            for row in np.flatnonzero(~(values >= 0)):
                raise ValueError(f"{column.place(row)} is no churn: a number, not negative")
        by_request[field] = values[first_rows(contexts)]
        for row in np.flatnonzero(by_request[field][contexts] != values):
            raise ValueError(
                f"{column.place(row)} differs from an earlier row of its request; if these are "
                f"two requests, list all that tells them apart in {reading.advice(context=...)}"
            )
    return by_request
