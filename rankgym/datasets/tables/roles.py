"""Which column is which: by the names that the user gives, or by the usual ones."""

import re
from typing import Any

from rankgym.checks import check_known, listing
from rankgym.datasets.tables.cells import spell_id

_USUAL_NAMES = {
    "context": "(context|user|query|session|request|customer|visitor|impression)s?(id)?|[uq]id",
    "item": "(item|video|product|doc|document|movie|track|song|article|listing)s?(id)?|sku",
    "score": "(score|relevance|rating|star|watchratio|value|prediction)s?",
    "time": "time|timestamp|date|datetime|ts|day|week|hour|period|(time)?step|createdat|eventtime",
    "position": "position|rank|pos|slot",
    "group": "(group|provider|category|seller|vendor|supplier|artist|creator)s?(id|name)?",
    "index": r"|unnamed\d+|index|level\d|id|row|rowid",
}
_GIVEN = ("context", "item", "score", "time", "position", "items", "ignore")


def find_roles(header: list[str], given: dict[str, Any]) -> dict[str, list[int]]:
    """The columns that could play each role. Case, spaces and punctuation in names do not count."""
    check_known("role in columns:", given, _GIVEN)
    plain = [_plain(name) for name in header]
    roles = {
        role: [_find(name, header) for name in ([names] if isinstance(names, str | int) else names)]
        for role, names in given.items()
    }
    taken = {column for columns in roles.values() for column in columns}
    for role, pattern in _USUAL_NAMES.items():
        usual = [column for column, name in enumerate(plain) if re.fullmatch(pattern, name)]
        roles.setdefault(role, [column for column in usual if column not in taken])
    return roles


def is_usual_label(name: str) -> bool:
    return any(
        re.fullmatch(_USUAL_NAMES[role], _plain(name)) for role in ("context", "time", "index")
    )


def only(role: str, roles: dict[str, list[int]], header: list[str]) -> int:
    """The one column that plays `role`."""
    for column in roles[role]:
        if _plain(header[column]) == role != "time":
            return column
    if len(roles[role]) != 1:
        among = [repr(header[column]) for column in roles[role] or range(len(header))]
        raise ValueError(f"which of {listing(among)} is the {role}? Name it in columns")
    return roles[role][0]


def _plain(name: object) -> str:
    return re.sub(r"[\s_.:#-]", "", spell_id(name).casefold())


def _find(name: object, header: list[str]) -> int:
    for spelling in (spell_id, _plain):
        spelled = [spelling(known) for known in header]
        if spelled.count(spelling(name)) == 1:
            return spelled.index(spelling(name))
    raise ValueError(f"there is not exactly one column {name!r}; the columns are {listing(header)}")
