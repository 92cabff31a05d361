"""A connection that stays open for a running plant's timers and notices.

Opening one, and reading its schema, costs several times as much as their queries.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ntlstream.config.schema import Config
from ntlstream.store import database
from ntlstream.store.database import Database


class Spare:
    """`reading` and `writing` are those of database.py, and no cursor may outlast them.

    They open a connection as usual if this one is in use, if its file has been replaced, and
    outside `keep` and `close`.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._in_use = config, threading.Lock()
        self._file: int | None = None
        self._opened = ExitStack()
        self._db: Database | None = None

    def keep(self) -> None:
        self._file = database.identity(self._config)

    def close(self) -> None:
        self._file = None
        with self._in_use:
            self._db = None
            self._opened.close()

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with self._borrowed() as db:
            if db:
                db.execute("BEGIN")
                yield db
                db.rollback()
                return
        with database.reading(self._config) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Database]:
        with self._borrowed() as db:
            if db:
                yield db
                return
        with database.writing(self._config) as db:
            yield db

    @contextmanager
    def _borrowed(self) -> Iterator[Database | None]:
        usable = self._file is not None and self._file == database.identity(self._config)
        if not (usable and self._in_use.acquire(blocking=False)):
            yield None
            return
        try:
            with self._opened as opened:  # an error closes it, and is put into words
                db, self._db = self._db, None
                db = db or opened.enter_context(database.writing(self._config))
                yield db
                if self._file is not None:
                    self._db, self._opened = db, opened.pop_all()
        finally:
            self._in_use.release()
