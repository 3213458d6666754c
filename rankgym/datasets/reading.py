"""What the readers of users' data are told, and what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from rankgym._core.checks import check_choice, check_known
from rankgym.datasets.requests import Requests

DIALECT = ("sep", "decimal", "encoding", "header", "sheet", "group_sep")


@dataclass(frozen=True)
class Reading:
    """The user's answers about their data. `docs/own-data.md` describes the keywords among them."""

    columns: Mapping[str, Any] = field(default_factory=dict)
    dialect: Mapping[str, Any] = field(default_factory=dict)
    missing: str | float | None = None
    missing_marker: Any = None
    duplicates: str | None = None
    date_format: str | None = None
    timezone: str | None = None
    period: str | None = None
    temporal: bool = False
    split_seed: int | None = None
    truth: Any = None
    groups: Any = None  # this and the next are read here only if they name a column
    session: Any = None
    churn: Any = None
    is_truth: bool = False  # A table of truth need not have those two columns.

    def __post_init__(self) -> None:
        check_choice("duplicates", self.duplicates, (None, "mean"))
        missing = self.missing
        if not isinstance(missing, Real) or isinstance(missing, bool) or np.isnan(missing):
            check_choice("missing, if not a number,", missing, (None, "unavailable", "complete"))
        for name, value in (("columns", self.columns), ("dialect", self.dialect)):
            if not isinstance(value, Mapping):
                raise ValueError(f"{name} must be a dict, not {value!r}")
        check_known("dialect setting", self.dialect, DIALECT)
        check_choice("the dialect's decimal", self.dialect.get("decimal"), (".", ",", None))
        if not all(isinstance(marker, str | Real) for marker in self.markers):
            raise ValueError(f"missing_marker takes numbers or text, not {self.missing_marker!r}")

    @property
    def markers(self) -> list[Any]:
        """The values that stand for a missing score."""
        given = [] if self.missing_marker is None else self.missing_marker
        return list(given) if isinstance(given, list | tuple) else [given]

    @property
    def reads_times(self) -> bool:
        """Whether the order of requests matters: to the episodes, or to the split."""
        return self.temporal or self.period is not None or self.split_seed is None

    def advice(self, **roles: Any) -> str:
        """The keyword that adds these roles to the ones given, as the user would write it."""
        columns = dict(self.columns)
        for role, names in roles.items():
            if role in ("items", "ignore"):
                names = [*(n for n in as_list(columns.get(role, [])) if n != "*"), *names]
            columns[role] = names
        return f"columns={columns}".replace(": Ellipsis", ": ...")


@dataclass(frozen=True)
class Part:
    """One array or table as it was read: requests in the order of their first rows, NaN and all."""

    requests: Requests
    items: Sequence[str] | None = None
    note: str = ""
    time_order: np.ndarray | None = None  # the requests, earliest first
    labels: Mapping[str, Any] = field(default_factory=dict)  # by column, each request's id or time
    memberships: Sequence[str] | None = None  # the distinct values of the groups column
    timezone: str | None = None  # that its times name


def as_list(names: Any) -> list[Any]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)
