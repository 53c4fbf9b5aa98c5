"""Whole chats with all their branches, as they go into files and come out of them."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.core.chat_database import ChatDatabase
from engines.protocol import Phase
from engines.task import Task

_CHATS_AT_ONCE = 20  # the window cannot save a message while a transaction lasts,
_PAUSE_SECONDS = 0.01  # and SQLite keeps no queue, so it needs a gap between two


@dataclass(frozen=True)
class ArchivedTurn:
    parent: int | None  # the place of an earlier turn in the chat's list
    role: str
    content: str
    model: str | None
    finished: bool
    created: float  # seconds since 1970


@dataclass(frozen=True)
class ArchivedChat:
    title: str
    pinned: bool
    updated: float
    turns: list[ArchivedTurn]
    leaf: int | None  # the place of the turn that ends the shown branch


def read_chats(chats: ChatDatabase, chosen: Sequence[int]) -> Iterator[ArchivedChat]:
    query = "SELECT id, parent, role, content, model, finished, created FROM turns WHERE chat = ? ORDER BY id"
    for chat in chosen:
        with chats.transaction() as database:
            found = database.execute("SELECT title, pinned, updated, leaf FROM chats WHERE id = ?", (chat,)).fetchall()
            rows = database.execute(query, (chat,)).fetchall()
        places = {row[0]: place for place, row in enumerate(rows)}
        turns = [
            ArchivedTurn(places.get(parent), role, content, model, bool(finished), created)
            for _, parent, role, content, model, finished, created in rows
        ]
        for title, pinned, updated, leaf in found:
            yield ArchivedChat(title, bool(pinned), updated, turns, places.get(leaf))


def add_chats(chats: ChatDatabase, new: Sequence[ArchivedChat], task: Task) -> int:
    """Returns how many were added. A chat whose messages are all in one of the store's already is left out."""
    with chats.transaction() as database:
        starts: dict[tuple[float, int], list[int]] = {}
        for chat, created, content in database.execute("SELECT chat, created, content FROM turns WHERE parent IS NULL"):
            starts.setdefault((created, hash(content)), []).append(chat)
    added = 0
    for first in range(0, len(new), _CHATS_AT_ONCE):
        task.report(Phase.IMPORTING, first, len(new))
        with chats.transaction() as database:
            for each in (each for each in new[first : first + _CHATS_AT_ONCE] if each.turns):
                alike = starts.get((each.turns[0].created, hash(each.turns[0].content)), ())
                if not any(_holds(database, chat, each) for chat in alike):
                    _insert(database, each)
                    added += 1
        task.sleep(_PAUSE_SECONDS)
    return added


def _holds(database: sqlite3.Connection, chat: int, other: ArchivedChat) -> bool:
    known = set(database.execute("SELECT created, content FROM turns WHERE chat = ?", (chat,)))
    return all((turn.created, turn.content) in known for turn in other.turns)


def _insert(database: sqlite3.Connection, new: ArchivedChat) -> None:
    query = "INSERT INTO chats (title, pinned, updated) VALUES (?, ?, ?)"
    chat = database.execute(query, (new.title, new.pinned, new.updated)).lastrowid
    ids: dict[int | None, int | None] = {None: None}
    query = "INSERT INTO turns (chat, parent, role, content, model, finished, created) VALUES (?, ?, ?, ?, ?, ?, ?)"
    for place, turn in enumerate(new.turns):
        values = chat, ids[turn.parent], turn.role, turn.content, turn.model, turn.finished, turn.created
        ids[place] = database.execute(query, values).lastrowid
    leaf = len(new.turns) - 1 if new.leaf is None else new.leaf
    for place, turn in enumerate(new.turns):  # a branch is always shown to its end
        leaf = place if turn.parent == leaf else leaf
    database.execute("UPDATE chats SET leaf = ? WHERE id = ?", (ids[leaf], chat))
