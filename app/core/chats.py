"""Chats in SQLite. Every change is on the disk when its method returns."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from engines.errors import LaminaError
from engines.formats.records import NewerFormat

FORMAT_VERSION = 1
_TITLE_CHARACTERS = 80
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chats (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    title TEXT NOT NULL,
    updated REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chat INTEGER NOT NULL REFERENCES chats ON DELETE CASCADE,
    role TEXT NOT NULL,
    content TEXT NOT NULL,
    model TEXT,
    finished INTEGER NOT NULL,
    fullness REAL,
    created REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS turns_by_chat ON turns (chat);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Chat:
    id: int
    title: str


@dataclass(frozen=True)
class Turn:
    id: int
    role: str
    content: str
    model: str | None = None  # that wrote it
    finished: bool = True  # False for a reply that was stopped or cut off, and for a message that was too long
    fullness: float | None = None  # the share of the context in use at the end of this reply

    @property
    def fills_context(self) -> bool:
        return (self.fullness or 0) >= 1


class ChatStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            self._database = sqlite3.connect(path)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                self._database.close()
                raise NewerFormat(path)
            # secure_delete overwrites a deleted chat's text rather than leaving it in free pages.
            for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
                self._database.execute(f"PRAGMA {setting}")
            if version == 0:
                self._database.executescript(_SCHEMA)

    def chats(self) -> list[Chat]:
        """The most recently used comes first."""
        with self._transaction() as database:
            return [
                Chat(*row) for row in database.execute("SELECT id, title FROM chats ORDER BY updated DESC, id DESC")
            ]

    def turns(self, chat: int) -> list[Turn]:
        query = "SELECT id, role, content, model, finished, fullness FROM turns WHERE chat = ? ORDER BY id"
        with self._transaction() as database:
            rows = database.execute(query, (chat,)).fetchall()
        return [Turn(turn, role, text, model, bool(done), fullness) for turn, role, text, model, done, fullness in rows]

    def create(self, first_message: str) -> int:
        title = " ".join(first_message[: 10 * _TITLE_CHARACTERS].split())[:_TITLE_CHARACTERS]
        with self._transaction() as database:
            added = database.execute("INSERT INTO chats (title, updated) VALUES (?, ?)", (title, time.time()))
        return added.lastrowid or 0

    def append(self, chat: int, role: str, content: str, model: str | None = None, finished: bool = True) -> Turn:
        query = "INSERT INTO turns (chat, role, content, model, finished, created) VALUES (?, ?, ?, ?, ?, ?)"
        with self._transaction() as database:
            added = database.execute(query, (chat, role, content, model, finished, time.time()))
            database.execute("UPDATE chats SET updated = ? WHERE id = ?", (time.time(), chat))
        return Turn(added.lastrowid or 0, role, content, model, finished)

    def update(self, turn: Turn) -> None:
        query = "UPDATE turns SET content = ?, model = ?, finished = ?, fullness = ? WHERE id = ?"
        with self._transaction() as database:
            database.execute(query, (turn.content, turn.model, turn.finished, turn.fullness, turn.id))

    def delete_turn(self, turn: int) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM turns WHERE id = ?", (turn,))

    def delete(self, chat: int) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM chats WHERE id = ?", (chat,))
        with self._explained():
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the journal holds the text too

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._database:
            yield self._database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                message = f"The chats in {self._path} are damaged. Move that file away to start afresh."
            else:
                message = f"Lamina cannot save or read your chats ({error}). Check that the disk has room."
            raise LaminaError(message) from error
