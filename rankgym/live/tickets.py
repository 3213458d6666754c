"""Tickets, by which a correction or a click finds its ranking's period, and counts only once."""

from contextlib import suppress
from typing import Any

import numpy as np

from rankgym._core.calendars import Calendar
from rankgym.live.books import bounds_of, numbered
from rankgym.live.period import Period
from rankgym.live.requests import Request


class Page(np.ndarray):
    """The ids that `rank` returns. Its `ticket` names this one ranking, to any worker."""

    ticket: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return page_of, (np.asarray(self), self.ticket)


def page_of(ids: np.ndarray, ticket: str | None) -> Page:
    page = ids.view(Page)
    page.ticket = ticket
    return page


def new_ticket(period: Period) -> str:
    """For the ranking that this worker has just booked in the `period`."""
    return f"{period.key}/{period.writer}/{period.own[0]:.0f}"


def period_on(ticket: Any, calendar: Calendar | None) -> str:
    """The key of the period that a `ticket` names."""
    with suppress(ValueError, AttributeError):
        key, _, _ = ticket.split("/")
        bounds = bounds_of(key, calendar)
        well_formed = bounds[0].isoformat() if bounds else numbered(int(key))
        if key == well_formed and ticket.isprintable():
            return str(key)
    raise ValueError(f"{ticket!r} is not the ticket of a ranking")


def fingerprint(request: Request, slots: np.ndarray) -> bytes:
    """The same for a request and its ranking whenever they are given again, so a ticket's key."""
    items = slots if request.items is None else request.items[slots]
    return request.relevance.tobytes() + items.tobytes()
