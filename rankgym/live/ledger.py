"""The ledger: the promises and the counts in a database, SQLite or PostgreSQL.

Each worker owns a row with its running totals for a period, so writing it again does no harm, and
the sum of the rows is the books. Every write raises one `revision`, so a reader need only ask for
what is newer than it has seen.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from rankgym._core.checks import require
from rankgym.live.promises import Promise, checked_promise

FORMAT = 1
_PATIENCE = 5  # seconds
_ATTEMPTS, _IDS_AT_ONCE = 5, 500

_TABLES = sa.MetaData()
_ABOUT = sa.Table(
    "rankgym_ledger",
    _TABLES,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("format", sa.Integer),
    sa.Column("periods", sa.Text),  # what a period is, and what its counts count
    sa.Column("revision", sa.BigInteger),
)
_PROMISES = sa.Table(
    "rankgym_promises",
    _TABLES,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text) for name in ("group_name", "since")),
    *(sa.Column(name, sa.Double) for name in ("target", "share", "cost")),
    sa.Column("is_cancelled", sa.Boolean),
    sa.Column("first_period", sa.Text),
    sa.Column("first_share", sa.Double),
    sa.Column("revision", sa.BigInteger, index=True),
    sa.Column("place", sa.Integer),  # among those of its revision
)
_COUNTS = sa.Table(
    "rankgym_counts",
    _TABLES,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("period", "writer")),
    sa.Column("requests", sa.BigInteger),
    sa.Column("supply", sa.Double),
    sa.Column("exposure", sa.JSON),  # by group name
    sa.Column("replayed_to", sa.Text),  # the writer's last time, unless that was the clock's
    sa.Column("revision", sa.BigInteger, index=True),
)
# A correction or a click counts in the totals of the writer that came first with its id.
_EVENTS = sa.Table(
    "rankgym_events",
    _TABLES,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("period", "id")),
    sa.Column("writer", sa.Text),
)


class LedgerError(OSError):
    """The ledger's database could not be reached, or refused what was asked of it."""


class News(NamedTuple):
    revision: int
    promises: list[Promise]
    counts: Sequence[Any]  # rows, in the order in which they were written


class Ledger:
    """A connection to the ledger at `url`, which is made if it is not there.

    Args:
        url: `sqlite:///PATH` or `postgresql://...`.
        periods: What a period is, and what is counted. A ledger keeps to one such kind.
    """

    def __init__(self, url: Any, periods: str) -> None:
        address = _address(url)
        self.name = address.set(drivername=address.get_backend_name(), query={}).render_as_string(
            hide_password=True
        )
        self._secrets = [
            str(each) for each in (address.password, address.query.get("password")) if each
        ]
        self._engine = _engine(address)
        self._insert: Any = (sqlite if self._engine.name == "sqlite" else postgresql).insert
        for attempts_left in reversed(range(_ATTEMPTS)):  # Workers may all make it at once.
            try:
                about = self._open(periods)
                break
            except LedgerError as error:
                if not attempts_left or "connection" in str(error):
                    raise
        if about.format != FORMAT:
            raise ValueError(f"the ledger {self.name} has format {about.format}; upgrade rankgym")
        if about.periods != periods:
            raise ValueError(
                f"the ledger {self.name} counts {about.periods}, but this model counts {periods}; "
                "give it a ledger of its own"
            )

    def _open(self, periods: str) -> Any:
        with self.transaction() as connection:
            _TABLES.create_all(connection)
            first = {"id": 1, "format": FORMAT, "periods": periods, "revision": 0}
            connection.execute(self._insert(_ABOUT).on_conflict_do_nothing(), first)
            return connection.execute(sa.select(_ABOUT)).one()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """All or nothing. A failure is a `LedgerError`, which holds no password."""
        try:
            with self._engine.begin() as connection:
                yield connection
            return
        except sa.exc.SQLAlchemyError as error:
            cause = " ".join(str(getattr(error, "orig", None) or type(error).__name__).split())
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        raise LedgerError(f"the ledger {self.name} failed: {cause}") from None

    def disconnect(self) -> None:
        """The next transaction connects again."""
        self._engine.dispose()

    def next_revision(self, connection: sa.Connection) -> int:
        """Begin to write. Other writers wait for this transaction, so revisions come in order."""
        raised = sa.update(_ABOUT).values(revision=_ABOUT.c.revision + 1)
        return int(connection.execute(raised.returning(_ABOUT.c.revision)).scalar_one())

    def write_promises(
        self, connection: sa.Connection, revision: int, promises: Sequence[Promise]
    ) -> None:
        rows = ((*promise, revision, place) for place, promise in enumerate(promises))
        named = [dict(zip(_PROMISES.c.keys(), row, strict=True)) for row in rows]
        connection.execute(self._insert(_PROMISES).on_conflict_do_nothing(), named)

    def claim(
        self, connection: sa.Connection, period: str, writer: str, events: Sequence[str]
    ) -> list[str]:
        """Those of the `events` that no other writer has counted."""
        won: list[str] = []
        for first in range(0, len(events), _IDS_AT_ONCE):
            ids = events[first : first + _IDS_AT_ONCE]
            rows = [{"period": period, "id": each, "writer": writer} for each in ids]
            connection.execute(self._insert(_EVENTS).values(rows).on_conflict_do_nothing())
            mine = _EVENTS.c.period == period, _EVENTS.c.id.in_(ids), _EVENTS.c.writer == writer
            won += connection.execute(sa.select(_EVENTS.c.id).where(*mine)).scalars()
        return won

    def write_counts(self, connection: sa.Connection, row: Mapping[str, Any]) -> None:
        insert = self._insert(_COUNTS)
        upsert = insert.on_conflict_do_update(
            index_elements=["period", "writer"], set_=dict(insert.excluded)
        )
        connection.execute(upsert, row)

    def read(self, connection: sa.Connection, seen: int | None, periods: Collection[str]) -> News:
        """What is newer than the revision `seen`, and all counts of the `periods`.

        With none seen, it gives all promises, and of the other counts only the last written.
        """
        revision = connection.execute(sa.select(_ABOUT.c.revision)).scalar_one()
        if revision == seen and not periods:
            return News(revision, [], [])
        newest = sa.select(sa.func.max(_COUNTS.c.revision)).where(_COUNTS.c.requests > 0)
        is_new = (
            _COUNTS.c.revision == newest.scalar_subquery()
            if seen is None
            else _COUNTS.c.revision > seen
        )
        counts = sa.select(_COUNTS).where(is_new | _COUNTS.c.period.in_(periods))
        promises = sa.select(_PROMISES).where(
            _PROMISES.c.revision.between((seen or 0) + 1, revision)
        )
        promised = connection.execute(promises.order_by(_PROMISES.c.revision, _PROMISES.c.place))
        rows = [checked_promise(row[: len(Promise._fields)]) for row in promised]
        return News(revision, rows, connection.execute(counts.order_by(_COUNTS.c.revision)).all())


def _address(url: Any) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = sa.URL.create("unknown")  # The parser's own message may hold the password.
    kind = address.get_backend_name()
    if kind == "sqlite" and address.database not in (None, "", ":memory:"):
        return address.set(database=str(Path(str(address.database)).expanduser().resolve()))
    if kind in ("postgresql", "postgres") and str(url).count("@") <= 1:
        require("psycopg", "postgres")
        return address.set(drivername="postgresql+psycopg")
    raise ValueError(
        "ledger must be a URL such as sqlite:///ledger.db or postgresql://user:password@host/name, "
        "with any @ or / in the password written as %40 or %2F"
    )


def _engine(address: sa.URL) -> sa.Engine:
    if address.get_backend_name() == "sqlite":
        settings: dict[str, Any] = {"timeout": _PATIENCE}
        first = ["PRAGMA journal_mode = WAL", "PRAGMA synchronous = NORMAL"]
    else:
        settings = {"connect_timeout": _PATIENCE, "tcp_user_timeout": 1000 * _PATIENCE}
        settings = {name: value for name, value in settings.items() if name not in address.query}
        # A worker that freezes in mid-write must not hold up the others for long.
        timeouts = "statement_timeout", "idle_in_transaction_session_timeout"
        first = [f"SET {name} = {1000 * _PATIENCE}" for name in timeouts]
    engine = sa.create_engine(address, connect_args=settings, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, _: Any) -> None:
        for statement in first:
            connection.execute(statement)
        connection.commit()

    return engine
