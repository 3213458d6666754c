import os
import sqlite3
import uuid
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

POSTGRES = os.environ.get("RANKGYM_TEST_POSTGRES")


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An empty database: its `url`, and `down()`, a context in which it serves no one."""
    if request.param == "sqlite":
        yield SimpleNamespace(
            url=f"sqlite:///{tmp_path}/ledger.db", down=lambda: locked(tmp_path / "ledger.db")
        )
        return
    if not POSTGRES:
        pytest.skip("set RANKGYM_TEST_POSTGRES to the URL of a server, with no database's name")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{POSTGRES}/postgres", autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield SimpleNamespace(url=f"{POSTGRES}/{name}", down=lambda: refusing(server, name))
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def refusing(server, name):
    server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    server.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
    )
    yield
    server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
