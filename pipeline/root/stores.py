"""Where a root's ML Metadata is kept, and the lock that goes with each kind of store.

Both locks end with the process that holds them, so a dead run blocks nobody.
"""

import contextlib
import dataclasses
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from typing import Any

import filelock
from ml_metadata.proto import metadata_store_pb2 as proto

from tidegate import files
from tidegate.config.cloud import Metadata, MySql
from tidegate.errors import InputError
from tidegate.records.base import DamagedError

PASSWORD_VARIABLE = "TIDEGATE_MYSQL_PASSWORD"

_YEAR = 365 * 24 * 3600
_ACCESS_DENIED = (1044, 1045)
# How long a command waits for a server that has gone away, as in a restart.
_RECONNECT_SECONDS = 600


@dataclasses.dataclass(frozen=True)
class SqliteStore:
    path: str
    lock_file: str

    def __str__(self) -> str:
        return self.path

    def connection(self) -> proto.ConnectionConfig:
        connection = proto.ConnectionConfig()
        connection.sqlite.filename_uri = self.path
        connection.sqlite.connection_mode = connection.sqlite.READWRITE_OPENCREATE
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        if os.path.exists(self.path) and not self._is_intact():
            raise DamagedError(
                f"{self.path} is damaged. Restore it from a backup, or delete it: the versions and "
                "the reports stay, and the list of runs, held models and the cache are lost."
            )
        return connection

    def wait_until_ready(self) -> None:
        """A file is always ready."""

    def _is_intact(self) -> bool:
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as database:
                return bool(database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
        except sqlite3.OperationalError:  # It is busy or cannot be opened, which is no damage.
            return True
        except sqlite3.DatabaseError:
            return False

    @contextlib.contextmanager
    def locked(self, wait: bool) -> Iterator[bool]:
        """Yields whether the lock was free."""
        lock = filelock.FileLock(self.lock_file)
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(blocking=wait, poll_interval=1)
        try:
            yield lock.is_locked
        finally:
            lock.release()


class MySqlStore:
    """The lock belongs to a session, so it is taken again after the server has restarted."""

    def __init__(self, server: MySql) -> None:
        self.server = server
        self._holder: Any = None
        self._mutex = threading.Lock()

    def __str__(self) -> str:
        return f"the database {self.server.database} on {self.server.host}"

    def connection(self) -> proto.ConnectionConfig:
        # ML Metadata would report a wrong password as an internal error.
        self.wait_until_ready()
        self._session().close()
        mysql = proto.MySQLDatabaseConfig(**self.server.model_dump(), password=_password())
        # To its client library, "localhost" means a Unix socket, whatever the port.
        mysql.host = "127.0.0.1" if mysql.host == "localhost" else mysql.host
        return proto.ConnectionConfig(mysql=mysql)

    @contextlib.contextmanager
    def locked(self, wait: bool) -> Iterator[bool]:
        """Yields whether the lock was free."""
        self._holder, ended = self._acquire(wait), threading.Event()
        threading.Thread(target=self._keep_lock, args=(ended,), daemon=True).start()
        try:
            yield self._holder is not None
        finally:
            ended.set()
            holder, self._holder = self._holder, None
            if holder:
                holder.close()

    def wait_until_ready(self) -> None:
        """If the lock was held, returns once the server answers and the lock is held again."""
        import pymysql

        with self._mutex:
            try:
                if holder := self._holder:
                    holder.ping(reconnect=False)
            except pymysql.Error:
                # A command that came in meanwhile ends first, as runs take turns on Kubeflow.
                taken = self._acquire(wait=True)
                if self._holder is holder:
                    self._holder = taken
                else:
                    taken.close()

    def _keep_lock(self, ended: threading.Event) -> None:
        """Retakes a lost lock at once, so that the root is not unlocked during a long step."""
        while not ended.wait(1):
            with contextlib.suppress(Exception):  # The command meets it too, at its next step.
                self.wait_until_ready()

    def _acquire(self, wait: bool) -> Any:
        """A session that holds the lock, or None. With `wait`, it also waits for the server."""
        deadline = time.monotonic() + (_RECONNECT_SECONDS if wait else 0)
        while True:
            try:
                return self._try_lock(wait)
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def _try_lock(self, wait: bool) -> Any:
        import pymysql

        session, name = self._session(), f"tidegate.{self.server.database}"
        try:
            with session.cursor() as cursor:
                cursor.execute("SET SESSION wait_timeout = %s", (_YEAR,))
                cursor.execute("SELECT GET_LOCK(%s, %s)", (name, _YEAR if wait else 0))
                if cursor.fetchone() == (1,):
                    return session
        except pymysql.OperationalError as error:
            raise ConnectionError(f"metadata.mysql: {error.args[-1]}") from None
        session.close()
        return None

    def _session(self) -> Any:
        import pymysql

        host, port, user = self.server.host, self.server.port, self.server.user
        try:
            return pymysql.connect(host=host, port=port, user=user, password=_password())
        except pymysql.OperationalError as error:
            if error.args[0] in _ACCESS_DENIED:
                raise InputError(
                    f'metadata.mysql: {host} refuses the user "{user}". '
                    f"Put its password in the variable {PASSWORD_VARIABLE}."
                ) from None
            raise ConnectionError(f"metadata.mysql: {error.args[-1]}") from None


Store = SqliteStore | MySqlStore


def of(root: str, metadata: Metadata) -> Store:
    if metadata.mysql:
        return MySqlStore(metadata.mysql)
    if not files.is_remote(root):
        path = metadata.sqlite or os.path.join(root, "metadata.db")
        return SqliteStore(path, lock_file=os.path.join(root, "lock"))
    if metadata.sqlite:
        return SqliteStore(metadata.sqlite, lock_file=f"{metadata.sqlite}.lock")
    raise InputError(
        f"{root} is in an object store, where a database cannot live. "
        "Set metadata.sqlite to a local file, or set metadata.mysql."
    )


def _password() -> str:
    return os.environ.get(PASSWORD_VARIABLE, "")
