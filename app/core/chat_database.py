"""The SQLite file that holds the chats. Every change is on the disk when its transaction ends."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engines.errors import LaminaError
from engines.formats.records import NewerFormat

FORMAT_VERSION = 1
# A chat's turns form a tree. Those with the same parent are versions of one message, and `leaf` ends the shown branch.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chats (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    title TEXT NOT NULL,
    updated REAL NOT NULL,
    pinned INTEGER NOT NULL DEFAULT 0,
    leaf INTEGER
);
CREATE TABLE IF NOT EXISTS turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chat INTEGER NOT NULL REFERENCES chats ON DELETE CASCADE,
    parent INTEGER,
    role TEXT NOT NULL,
    model TEXT,
    finished INTEGER NOT NULL,
    fullness REAL,
    first_read INTEGER,
    created REAL NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS turns_by_chat ON turns (chat);
CREATE INDEX IF NOT EXISTS chat_by_turn ON turns (id, chat);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    content, content = turns, content_rowid = id, tokenize = 'unicode61 remove_diacritics 2'
);
CREATE TRIGGER IF NOT EXISTS turn_added AFTER INSERT ON turns BEGIN
    INSERT INTO words (rowid, content) VALUES (new.id, new.content);
END;
CREATE TRIGGER IF NOT EXISTS turn_changed AFTER UPDATE OF content ON turns BEGIN
    INSERT INTO words (words, rowid, content) VALUES ('delete', old.id, old.content);
    INSERT INTO words (rowid, content) VALUES (new.id, new.content);
END;
CREATE TRIGGER IF NOT EXISTS turn_deleted AFTER DELETE ON turns BEGIN
    INSERT INTO words (words, rowid, content) VALUES ('delete', old.id, old.content);
END;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class ChatDatabase:
    """For the thread that opened it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self._connection = sqlite3.connect(path)
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                self._connection.close()
                raise NewerFormat(path)
            # secure_delete overwrites a deleted chat's text rather than leaving it in free pages.
            for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
                self._connection.execute(f"PRAGMA {setting}")
            if version == 0:
                self._connection.executescript(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._connection:
            yield self._connection

    def forget_deleted(self) -> None:
        """The search index and the journal hold deleted text until they are rewritten."""
        with self.transaction() as database:
            database.execute("INSERT INTO words (words) VALUES ('optimize')")
        with self._explained():
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                message = f"The chats in {self.path} are damaged. Move that file away to start afresh."
            else:
                message = f"Lamina cannot save or read your chats ({error}). Check that the disk has room."
            raise LaminaError(message) from error
