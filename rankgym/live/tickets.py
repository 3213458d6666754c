"""Tickets, by which a correction or a click finds its ranking's period, and counts only once."""

import hashlib
from contextlib import suppress
from datetime import datetime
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
    """The same for a request and its ranking whenever they are given again."""
    items = slots if request.items is None else request.items[slots]
    return request.relevance.tobytes() + items.tobytes()


def find_ranking(
    periods: list[Period], mark: bytes, moment: datetime | None
) -> tuple[Period, str, str | None]:
    """For a correction with no ticket: its period, its id, and its ranking's ticket if known.

    Of several rankings with this fingerprint `mark`, it is that of its `moment`, or else the first
    that has not been corrected. The id is the same on every worker.
    """
    period, turn, ticket, sought = periods[0], 0, None, hash(mark)
    for each in periods:
        if alike := [(at, own) for key, at, own in each.rankings if key == sought]:
            tickets = [own for at, own in alike if at == moment] or [own for _, own in alike]
            turn = next((k for k, own in enumerate(tickets) if own not in each.events), 0)
            period, ticket = each, tickets[turn]
            break
    return period, hashlib.sha256(mark + f"{moment} {turn}".encode()).hexdigest(), ticket
