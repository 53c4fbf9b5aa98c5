"""Imports and exports chats, off the window's thread."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.core import chat_files
from app.core.chat_archive import ArchivedChat, add_chats, read_chats
from app.core.chats import Chat, ChatStore
from app.state.chats import Chats
from app.state.undo import Undo
from app.state.worker import Worker
from engines.protocol import Phase
from engines.task import Task


class Transfers(QObject):
    ended = Signal(str)  # what became of it, in words

    def __init__(self, database: Path, chats: Chats, undo: Undo, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(self)
        self.worker.ended.connect(self._on_ended)
        self._database, self._chats, self._undo = database, chats, undo

    def import_file(self, path: Path) -> None:
        def job(store: ChatStore, task: Task) -> str:
            task.report(Phase.IMPORTING)
            found = [chat for chat in chat_files.read_file(path) if chat.turns]
            added = add_chats(store.database, found, task)
            return f"Imported {_count(added)}." + (f" {len(found) - added:,} you already had." * (added < len(found)))

        self._start(job)

    def export_markdown(self, path: Path, chat: Chat) -> None:
        def job(store: ChatStore, _task: Task) -> str:
            chat_files.write_markdown(path, chat.title, store.turns(chat.id))
            return f"Saved {path.name}."

        self._start(job)

    def export_json(self, path: Path, chat: Chat | None = None) -> None:
        """By default all chats."""

        def job(store: ChatStore, task: Task) -> str:
            chosen = [each.id for each in ([chat] if chat else store.chats())]

            def with_progress() -> Iterator[ArchivedChat]:
                for done, each in enumerate(read_chats(store.database, chosen)):
                    task.report(Phase.EXPORTING, done, len(chosen))
                    yield each

            chat_files.write_json(path, with_progress())
            return f"Saved {_count(len(chosen))} in {path.name}."

        self._start(job)

    def _start(self, job: Callable[[ChatStore, Task], str]) -> None:
        def with_a_store(task: Task) -> str:
            with closing(ChatStore(self._database)) as store:
                return job(store, task)

        if not self.worker.busy:
            self._undo.settle()  # or a deleted chat would be exported, or be taken for one that is there already
            self.worker.start(with_a_store)

    def _on_ended(self, summary: str | None) -> None:
        self._chats.find(self._chats.search)
        self.ended.emit(summary or self.worker.error or "Stopped.")


def _count(chats: int) -> str:
    return "1 chat" if chats == 1 else f"{chats:,} chats"
