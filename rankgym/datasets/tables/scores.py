"""A table as a matrix of contexts by items."""

from rankgym.datasets.dataset import Scores
from rankgym.datasets.tables.cells import is_text
from rankgym.datasets.tables.contexts import Reading
from rankgym.datasets.tables.files import Table
from rankgym.datasets.tables.long import read_long
from rankgym.datasets.tables.roles import find_roles
from rankgym.datasets.tables.times import holds_dates
from rankgym.datasets.tables.wide import read_wide

_MOST_LABELS = 8  # Columns that say what a row is come first.


def read_scores(table: Table, reading: Reading) -> Scores:
    frame, given = table.frame, reading.columns
    if frame.empty:
        raise ValueError("it has no rows of data")
    header = table.header or [str(column) for column in frame.columns]
    roles = find_roles(header, given)
    if not roles["time"]:
        labels = {*frame.columns[:_MOST_LABELS], frame.columns[-1]}
        labels -= {*roles["item"], *roles.get("ignore", [])}
        roles["time"] = [column for column in sorted(labels) if holds_dates(frame[column])]
    if "position" not in given:
        roles["position"] = [column for column in roles["position"] if not is_text(frame[column])]
    has_score = roles["score"] and len(header) <= _MOST_LABELS
    is_long = (
        roles["item"] or has_score or {"score", "position"} & set(given)
    ) and "items" not in given
    return (read_long if is_long else read_wide)(table, header, roles, reading)
