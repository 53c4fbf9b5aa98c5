"""The conversations, the one that is open, and the reply that is being written."""

import time
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject, QTimer, Signal

from app.core.chats import Chat, ChatStore, Turn
from app.state.models import Models
from app.state.preferences import Preferences
from app.state.runner import Runner
from app.state.undo import Deletion, Undo
from engines.protocol import Generate, Message, Reply

_SHOW_EVERY_MS = 40
_SAVE_EVERY_SECONDS = 2.0  # the most of a reply that a power cut can cost


@dataclass
class _Draft:
    chat: int
    model: str
    text: str = ""
    turn: Turn | None = None  # its row, once it has any text
    saved_at: float = 0.0


class Chats(QObject):
    listed = Signal()  # `chats` has changed
    opened = Signal()  # `current` and `turns` were replaced
    turn_changed = Signal(object)  # the last of `turns` is new, or has grown

    def __init__(
        self, store: ChatStore, runner: Runner, models: Models, preferences: Preferences, undo: Undo, parent: QObject
    ) -> None:
        super().__init__(parent)
        self.chats: list[Chat] = store.chats()
        self.current: int | None = None  # None is a new chat, which is stored with its first message
        self.turns: list[Turn] = []
        self.answering: int | None = None  # the chat that the runner's status and error are about
        self._store, self._runner, self._models = store, runner, models
        self._preferences, self._undo = preferences, undo
        self._hidden: int | None = None
        self._draft: _Draft | None = None
        self._fullness: dict[int | None, float] = {}
        self._throttle = QTimer(self, singleShot=True, interval=_SHOW_EVERY_MS)
        self._throttle.timeout.connect(self._publish)
        runner.worker.ended.connect(self._on_ended)
        self.open(self.chats[0].id if self.chats else None)

    @property
    def can_send(self) -> bool:
        return self._models.chosen is not None and not self._runner.worker.busy

    @property
    def fullness(self) -> float | None:
        """The share of the model's context that the open chat took up at its last reply."""
        return self._fullness.get(self.current)

    def is_being_written(self, turn: Turn) -> bool:
        return bool(self._draft and self._draft.turn and self._draft.turn.id == turn.id)

    def open(self, chat: int | None) -> None:
        self._publish(save=True)
        self.current, self.turns = chat, [] if chat is None else self._store.turns(chat)
        self.opened.emit()

    def send(self, text: str) -> None:
        """The message is on the disk before the model sees it."""
        if self.current is None:
            self.current = self._store.create(text)
        self._show(self._store.append(self.current, "user", text))
        self._list()
        self.answer()

    def answer(self) -> None:
        """Reply to the last message. A reply to it that broke off is replaced, once the new one has begun."""
        model, settings = self._models.chosen, self._preferences.values
        if not (self.can_send and model and self.current is not None and self.turns):
            return
        turns = self.turns if self.turns[-1].role == "user" else self.turns[:-1]
        opening = [Message("system", settings.instructions)] if settings.instructions.strip() else []
        messages = [*opening, *(Message(turn.role, turn.content) for turn in turns)]
        self._draft, self.answering = _Draft(self.current, model.name), self.current
        if len(turns) < len(self.turns):
            self._draft.turn = replace(self.turns[-1], model=model.name)
        self._runner.generate(model.name, Generate(messages, settings.sampling), self._on_text)

    def take_back(self) -> str:
        """Remove the last message, which has no reply, and return its text."""
        turn = self.turns[-1]
        self._store.delete_turn(turn.id)
        if len(self.turns) == 1 and self.current is not None:
            self._store.delete(self.current)
            self.current = None
        self._runner.worker.clear_error()
        self._list()
        self.open(self.current)
        return turn.content

    def delete(self, chat: int) -> None:
        def restore() -> None:
            self._hidden = None
            self._list()
            self.open(chat)

        if self._draft and self._draft.chat == chat:
            self._runner.worker.stop()
            self._on_ended(None)
        self._undo.offer(Deletion("Chat deleted", lambda: self._store.delete(chat), restore))
        self._hidden = chat
        self._list()
        if self.current == chat:
            self.open(None)

    def close(self) -> None:
        self._on_ended(None)
        self._store.close()

    def _list(self) -> None:
        self.chats = [chat for chat in self._store.chats() if chat.id != self._hidden]
        self.listed.emit()

    def _show(self, turn: Turn) -> None:
        if self.turns and self.turns[-1].id == turn.id:
            self.turns.pop()
        self.turns.append(turn)
        self.turn_changed.emit(turn)

    def _on_text(self, text: str) -> None:
        if self._draft:
            self._draft.text += text
            self._runner.worker.show(None)
            if not self._throttle.isActive():
                self._throttle.start()

    def _publish(self, save: bool = False) -> None:
        if self._draft:
            self._write(self._draft, save, finished=False)

    def _write(self, draft: _Draft, save: bool, finished: bool) -> None:
        if not (draft.text or finished):
            return
        if draft.turn is None:
            draft.turn = self._store.append(draft.chat, "assistant", "", draft.model, finished=False)
        draft.turn = replace(draft.turn, content=draft.text, finished=finished)
        if draft.chat == self.current:
            self._show(draft.turn)
        if save or time.monotonic() - draft.saved_at >= _SAVE_EVERY_SECONDS:
            draft.saved_at = time.monotonic()
            self._store.update(draft.turn)

    def _on_ended(self, reply: Reply | None) -> None:
        draft, self._draft = self._draft, None
        if draft is None:
            return
        if reply and self._runner.loaded:
            self._fullness[draft.chat] = (reply.prompt_tokens + len(reply.token_ids)) / self._runner.loaded.context
        self._write(draft, save=True, finished=reply is not None and reply.finish_reason == "stop")
