"""Guessing which column is which: by the names that the user gives, or by the usual ones."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rankgym.checks import check_known, listing
from rankgym.datasets.reading import Reading, as_list
from rankgym.datasets.tables.lists import holds_lists
from rankgym.datasets.tables.numbers import NUMBER, is_number
from rankgym.datasets.tables.table import Column, Table, as_text, is_numeric, is_text, matches
from rankgym.ids import spell_id

Roles = dict[str, list[Column]]

_ID = "s?(ids?)?"
_USUAL_NAMES = {
    "context": f"context{_ID}",
    "request": "(request|req|query|search|q)id|request|query",
    "visit": "(impression|session)(id)?",
    "user": f"(user|customer|visitor){_ID}|uid",
    "item": f"(item|candidate|video|product|doc(ument)?|movie|track|song|article|listing|sku){_ID}",
    "score": "(score|relevance|rating|star|watchratio|value|prediction)s?",
    "time": "time|timestamp|date|datetime|ts|month|week|day|hour|period|(time)?step",
    "position": "(position|rank|slot)s?|pos",
    "group": "(group|provider|category|seller|vendor|supplier|artist|creator|genre)s?(id|name)?",
    "index": r"|unnamed\d+|index|level\d|id|row|rowid",
    "summary": "(grand|sub|row)?(totals?|sum|mean|average|avg|median|std|stdev|sd|count|all)",
}
CONTEXTS = ("context", "request", "visit", "user")  # The finest first.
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
        usual = usual_role(column.name) or "other"
        roles["other" if usual in given else usual].append(column)
    return roles


def find_column(name: object, columns: list[Column]) -> Column | None:
    for spelling in (str, spell_id, plain):
        sought = spelling(name)
        if len(found := [each for each in columns if spelling(each.name) == sought]) == 1:
            return found[0]
    return None


def is_long(table: Table, roles: Roles, reading: Reading) -> bool:
    if "items" in reading.columns:
        return False
    narrow = len(table.columns) <= _MOST_LONG_COLUMNS
    has_lists = narrow and sum(map(holds_lists, table.columns)) > 1
    return bool(
        roles["item"] or (roles["score"] and narrow) or has_lists or "score" in reading.columns
    )


def only(role: str, found: list[Column], table: Table, otherwise: str = "") -> Column:
    """The one column among those `found` that plays `role`."""
    found = [column for column in found if plain(column.name) == role] or found
    if len(found) != 1:
        raise ValueError(
            f"which of {listing(found or table.columns)} is the {role}? "
            f"Name it, as in columns={{{role!r}: ...}}{otherwise}"
        )
    return found[0]


def holds_words(column: Column) -> bool:
    """Whether a column holds no number. One with a unit, or a spreadsheet's error, is a number."""
    if is_numeric(column.cells) or is_number(column.first) or not column.first:
        return False
    number_like = rf"{NUMBER}|[^\w#]*\d+([.,\pZ]\d\d\d)*([.,]\d+)?\W*|#.*[!?]"
    if holds_lists(column) or not is_text(column.cells):
        return True
    return not matches(as_text(column.cells), number_like).any()
