"""Reaching the job database, on SQLite or PostgreSQL, and saying why it cannot be used."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from dbos import error as dbos_error
from psycopg.conninfo import conninfo_to_dict

from svmserve.errors import Misconfigured, ServiceError, StorageFull, Unavailable
from svmserve.settings import Settings
from svmserve.storage import disk_errors

_SETTING = "SVMSERVE_DATABASE_URL"
# A refusal to connect comes with no SQLSTATE, only with these words of PostgreSQL's or PgBouncer's.
_REMEDIES = {
    r'database "[^"]*" does not exist|no such database: \S+': f"create it, or correct its name in {_SETTING}",
    r'role "[^"]*" (does not exist|is not permitted to log in)': f"create it with LOGIN, or correct {_SETTING}",
    r'\w+ authentication failed( for user "[^"]*")?|no password supplied': f"correct the password in {_SETTING}",
    r"no pg_hba.conf entry": "let this machine and role in, in the server's pg_hba.conf",
    r"(permission denied for|must be owner of) \w+ \S+": (
        "make the role the owner of the database and its tables, or grant it CONNECT and CREATE on the database, "
        "CREATE on the schema public, and all rights on the tables of public and dbos"
    ),
    r"in a read-only transaction": f"point {_SETTING} at the primary",
    r"file is not a database|database disk image is malformed": "restore the file, or remove it to empty the queue",
    r"attempt to write a readonly database|unable to open database file": "check the file's folder, mount and owner",
}


def open_engine(settings: Settings, size: int) -> sa.Engine:
    """A pool of `size` connections, and more when they are all in use."""
    if path := settings.sqlite_path:
        _create_sqlite(path)
        return _sqlite_engine(path, size)
    try:
        # libpq's own reading of the URL, which takes several hosts.
        given = conninfo_to_dict(settings.database_url)
    except psycopg.Error:
        raise Misconfigured(f"{_SETTING} cannot be read: write postgresql://user:password@host:port/database") from None
    options = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "application_name": "svmserve"}
    if "," in str(given.get("host")):
        options["target_session_attrs"] = "read-write"
    # Behind a pooler in transaction mode, the next statement may meet a session that has not prepared it.
    arguments = options | given | {"prepare_threshold": None}
    engine = sa.create_engine("postgresql+psycopg://", pool_pre_ping=True, pool_size=size, connect_args=arguments)
    sa.event.listen(engine, "connect", _limit_idle_transactions)
    return engine


def _limit_idle_transactions(connection: psycopg.Connection[Any], _: object) -> None:
    """So that a frozen process does not keep its locks."""
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")
    connection.commit()


@contextmanager
def database_errors() -> Iterator[None]:
    """Turn a driver's error into one that is safe to show: the driver's own may quote the query and its values."""
    try:
        yield
    except (sa.exc.SQLAlchemyError, sqlite3.Error, psycopg.Error, dbos_error.DBOSException) as error:
        raise _explained(getattr(error, "orig", error)) from error


def _explained(cause: Any) -> ServiceError:
    if getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL" or getattr(cause, "sqlstate", None) == "53100":
        return StorageFull("no room on the disk for the job database: free some space")
    text = str(cause)
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, text):
            return Misconfigured(f"the job database cannot be used ({found[0]}): {remedy}")
    # These errors are about the connection or the server, and hold none of a query's values.
    plain = isinstance(cause, psycopg.OperationalError | sqlite3.OperationalError) and text
    reason = plain.splitlines()[0].rpartition("failed: ")[2].strip()[:200] if plain else type(cause).__name__
    return Unavailable(f"the job database cannot be used ({reason}): try again shortly, or check {_SETTING}")


def _sqlite_engine(path: Path, size: int) -> sa.Engine:
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), pool_size=size, connect_args={"timeout": 30})
    inode = path.stat().st_ino

    def check_file(*_: object) -> None:
        """An open connection would go on writing to a file that is gone, and acknowledge jobs that no one runs."""
        with suppress(OSError):
            if path.stat().st_ino == inode:
                return
        raise Misconfigured(
            f"the job database {path} was removed or replaced while in use: restart the server and its workers, "
            "which then use the file that is there, or an empty one"
        )

    def prepare(connection: sqlite3.Connection, _: object) -> None:
        """As DBOS sets up its own connections: a transaction takes the write lock at its start."""
        connection.isolation_level = "IMMEDIATE"
        connection.execute("PRAGMA foreign_keys=ON")

    sa.event.listen(engine, "do_connect", check_file)
    sa.event.listen(engine, "checkout", check_file)
    sa.event.listen(engine, "connect", prepare)
    return engine


def _create_sqlite(path: Path) -> None:
    with disk_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Changing the journal mode ignores the busy timeout, and a server and its worker start together.
    for attempts_left in reversed(range(100)):
        try:
            with closing(sqlite3.connect(path, timeout=30)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if not (attempts_left and error.sqlite_errorname.startswith("SQLITE_BUSY")):
                raise
            time.sleep(0.05)
