"""The SQLite file under the live record: opening and upgrading it, and waiting out a lock or a full disk."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stgraph.errors import StgraphError
from stgraph.progress import log

FORMAT = 3
APPLICATION = int.from_bytes(b"STGR")
SCRIPTS = Path(__file__).with_name("templates")  # record-N.sql makes format N of the one before
LONG_WAIT, SHORT_WAIT, RETRY = 30, 0.05, 0.5  # seconds: for a lock at start and stop, while running, and between tries
MOST_WAITING = 10_000  # transactions held in memory
CHECKED_WHOLE = 200_000_000  # bytes; a larger file would hold up the start, and its damage is found where it is read
LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
SET_ASIDE = -(2**62)  # below it: the keys of rows whose time came round again
END_OF_TIME = 2**62

Transaction = Callable[[sqlite3.Connection], object]


class Database:
    """Transactions that cannot be written now wait in memory, in order.

    Rows that `can_be_read_again` need neither wait for disk space nor survive a power cut.
    """

    def __init__(self, path: Path, can_be_read_again: bool) -> None:
        self.path, self.can_be_read_again = path, can_be_read_again
        self.waiting: deque[Transaction] = deque()
        self.problem: str | None = None
        self.retry_at = 0.0
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, self.explained():
            try:
                stack.enter_context(FileLock(f"{path.resolve()}.lock", timeout=0))
            except Timeout:
                raise StgraphError(f"another service is writing {path}; stop it, or choose another --record") from None
            self.db = stack.enter_context(closing(sqlite3.connect(path, timeout=LONG_WAIT)))
            self._check()
            self.held = stack.pop_all()

    def _check(self) -> None:
        if self.one("SELECT count(*) FROM sqlite_master") and self.one("PRAGMA application_id") != APPLICATION:
            raise StgraphError(f"{self.path} is some other database; choose another --record")
        if (found := self.one("PRAGMA user_version")) > FORMAT:
            raise StgraphError(f"{self.path} has format {found}; upgrade stgraph to open it")
        if self.path.stat().st_size < CHECKED_WHOLE and self.one("PRAGMA quick_check(1)") != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's integrity check")

    def start(self, first: Transaction) -> None:
        """Bring the file to the present format, and make the first change."""
        with self.explained():
            for version in range(self.one("PRAGMA user_version") + 1, FORMAT + 1):
                script = (SCRIPTS / f"record-{version}.sql").read_text(encoding="utf-8")
                marks = f"PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {version};"
                self.db.executescript(f"BEGIN IMMEDIATE; {marks} {script} COMMIT;")
            durability = "NORMAL" if self.can_be_read_again else "FULL"
            self.db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {durability};")
            self._commit(first)
        self._wait_for_locks(SHORT_WAIT)

    def close(self) -> None:
        with self.held:
            if self.waiting:
                self._wait_for_locks(LONG_WAIT)
                self.retry_at = 0
                if not self.flush():
                    raise StgraphError(f"{self.problem}; the last {len(self.waiting):,} entries were not recorded")

    def write(self, transaction: Transaction) -> None:
        self.waiting.append(transaction)
        if not self.flush() and len(self.waiting) >= MOST_WAITING:
            raise StgraphError(f"{self.problem}, and no more rows fit in memory")

    def flush(self) -> bool:
        """Whether all is now on disk."""
        while self.waiting and time.monotonic() >= self.retry_at:
            try:
                self._commit(self.waiting[0])
                self.waiting.popleft()
            except sqlite3.DatabaseError as error:
                self._hold_back(error)
        if self.problem and not self.waiting:
            log.info("%s is written again, with nothing lost", self.path)
            self.problem = None
        return not self.waiting

    def _hold_back(self, error: sqlite3.DatabaseError) -> None:
        problem = self._explain(error)
        if _code(error) not in (LOCKED if self.can_be_read_again else LOCKED + UNWRITABLE):
            self.waiting.clear()
            raise StgraphError(problem) from None
        if problem != self.problem:
            log.warning("%s; new rows wait in memory", problem)
        self.problem, self.retry_at = problem, time.monotonic() + RETRY

    def _commit(self, transaction: Transaction) -> None:
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            transaction(self.db)

    def _wait_for_locks(self, seconds: float) -> None:
        self.db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    def all(self, query: str, *values: object) -> list[Any]:
        with self.explained():
            return self.db.execute(query, values).fetchall()

    def one(self, query: str, *values: object) -> Any:
        return (self.all(query, *values) or [[None]])[0][0]

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own, with which another thread can read while rows are written."""
        with self.explained(), closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise StgraphError(self._explain(error)) from None

    def _explain(self, error: Exception) -> str:
        if _code(error) in LOCKED:
            return f"another program has locked {self.path}"
        if _code(error) in UNWRITABLE:
            return f"{self.path} cannot be written ({error}); free some space, or check its folder's permissions"
        return damaged(self.path, error)


def damaged(path: Path, cause: object) -> str:
    return (
        f"{path} cannot be opened as a live record, or is damaged ({cause}); choose another --record. "
        "`.recover` in the sqlite3 shell saves what is left of it"
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
