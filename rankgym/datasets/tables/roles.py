"""Guessing which column is which: by the names that the user gives, or by the usual ones."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rankgym._core.checks import check_known, listing
from rankgym._core.ids import spell_id
from rankgym.datasets.reading import Reading, as_list
from rankgym.datasets.tables.columns import Column, Table, as_text, is_numeric, is_text, matches
from rankgym.datasets.tables.numbers import NUMBER, is_number
from rankgym.datasets.tables.times import DATE

Roles = dict[str, list[Column]]

_ID = "s?(ids?)?"
_USUAL_NAMES = {
    "context": f"(context|request|query|session|impression){_ID}|(req|search|q)id",
    "user": f"(user|customer|visitor){_ID}|uid",
    "item": f"(item|candidate|video|product|doc(ument)?|movie|track|song|article|listing|sku){_ID}",
    "score": "(score|relevance|rating|star|watchratio|value|prediction)s?",
    "time": "(date|event)?time|timestamp|date|createdat|ts|month|week|day|hour|period|(time)?step",
    "position": "(position|rank|slot)s?|pos",
    "group": "(group|provider|category|seller|vendor|supplier|artist|creator|genre)s?(id|name)?",
    "target": "(target|promise|promised|goal)s?",
    "cost": "costs?|penalty",
    "index": r"|unnamed\d+|index|level\d|id|row|rowid",
    "summary": "(grand|sub|row)?(totals?|sum|mean|average|avg|median|std|stdev|sd|count|all)",
}
# A usual name counts only if the column's first cell suits the role.
_SUITED = {"item": r"(?!-?\d*[.,]\d*[1-9]\d*$)", "time": r".*\d", "position": r"[-\d[]"}
# As name=cell: a Unix time, or a date with no marks in it, under a name that ends like a time's.
_STAMP = r".*(time|stamp|date|ts|at|ms)=((1\d|[89])\d{8}(\d{3})*|20\d{6}(T?\d{4,6}Z?)?)(\.\d+)?"
_GIVEN = ("context", "item", "score", "time", "position", "group", "items", "ignore")
_MOST_LONG_COLUMNS = 8


def plain(name: object) -> str:
    """A name without its case, spaces, punctuation or `:type`."""
    return re.sub(r":(token|float|int|str)\w*$|[\s_.:#-]", "", spell_id(name).casefold())


@lru_cache(maxsize=1024)
def usual_role(name: str) -> str | None:
    name = plain(name)
    return next((role for role, usual in _USUAL_NAMES.items() if re.fullmatch(usual, name)), None)


def find_roles(columns: list[Column], given: Mapping[str, Any]) -> Roles:
    """The columns that could play each role. Those with none are under "other"."""
    check_known("role in columns:", given, _GIVEN)
    roles: Roles = defaultdict(list)
    for role in set(given) - {"group"}:  # That one is a column of the groups table.
        for name in (name for name in as_list(given[role]) if (role, name) != ("items", "*")):
            if (column := find_column(name, columns)) is None:
                raise ValueError(
                    f"there is not exactly one column {name!r}; the columns are {listing(columns)}"
                )
            roles[role].append(column)
    taken = {column for named in roles.values() for column in named}
    for column in (column for column in columns if column not in taken):
        role = _guess_role(column)
        roles["other" if role in given else role].append(column)
    return roles


def _guess_role(column: Column) -> str:
    role, name, first = usual_role(column.name) or "other", plain(column.name), column.first
    is_time = re.fullmatch(DATE, first) or re.fullmatch(_STAMP, f"{name}={first}")
    if is_time and role in ("other", "index"):
        return "time"
    return role if name.endswith("id") or re.match(_SUITED.get(role, ""), first) else "other"


def find_column(name: object, columns: list[Column]) -> Column | None:
    for spelling in (str, spell_id, plain):
        sought = spelling(name)
        if len(found := [each for each in columns if spelling(each.name) == sought]) == 1:
            return found[0]
    return None


def is_long(table: Table, roles: Roles, reading: Reading) -> bool:
    narrow = len(table.columns) <= _MOST_LONG_COLUMNS
    has_score = roles["score"] and (narrow or "score" in reading.columns)
    return bool(roles["item"] or has_score) and "items" not in reading.columns


def only(role: str, found: list[Column], columns: list[Column], advice: str) -> Column:
    """The one column among those `found` that plays `role`."""
    found = [column for column in found if plain(column.name) == role] or found
    if len(found) != 1:
        raise ValueError(f"which of {listing(found or columns)} is the {role}? {advice}")
    return found[0]


def holds_words(column: Column) -> bool:
    """Whether a column holds no number. One with a unit, or a spreadsheet's error, is a number."""
    if is_numeric(column.cells) or is_number(column.first) or not column.first:
        return False
    number_like = rf"{NUMBER}|[^\w#[]*\d+([.,\pZ]\d\d\d)*([.,]\d+)?\W*|#.*[!?]"
    return not (is_text(column.cells) and matches(as_text(column.cells), number_like).any())


def describe(form: str, table: Table, used: Roles, averaged: int, reading: Reading) -> str:
    """A note of how a table was read."""
    parts = [f"a {form} table of {len(table.columns[0].lines):,} rows"]
    parts += [f"{role}: {listing(columns)}" for role, columns in used.items() if columns]
    if reading.temporal and not used["time"]:
        parts.append("no time column, so the rows' order is taken as time")
    return "; ".join(parts + [f"{averaged:,} duplicates averaged"] * bool(averaged))
