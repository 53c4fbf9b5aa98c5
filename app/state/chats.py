"""The conversations, the one that is open, and the reply that is being written."""

import time
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject, QTimer, Signal

from app.core.chats import Chat, ChatStore, Turn
from app.state.models import Models
from app.state.preferences import Preferences
from app.state.runner import Runner
from app.state.undo import Deletion, Undo
from engines.errors import TooLong
from engines.protocol import Generate, Message, Reply

_SHOW_EVERY_MS = 40
_DRAWING_SHARE = 0.1
_RETRY_MS = 5000
_SAVE_EVERY_SECONDS = 2.0  # the most of a reply that a power cut can cost


@dataclass
class _Draft:
    chat: int
    model: str
    replaces: Turn | None = None  # an earlier attempt, whose row it takes over
    text: str = ""
    turn: Turn | None = None  # its row, once it has any text
    saved_at: float = 0.0
    finished: bool = False
    fullness: float | None = None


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
        self._unsaved: list[_Draft] = []
        self._retry = QTimer(self, interval=_RETRY_MS)
        self._retry.timeout.connect(self._save_ended_replies)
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
        return next((turn.fullness for turn in reversed(self.turns) if turn.fullness is not None), None)

    def is_being_written(self, turn: Turn) -> bool:
        return bool(self._draft and self._draft.turn and self._draft.turn.id == turn.id)

    def open(self, chat: int | None) -> None:
        self._publish(save=True)
        self.current, self.turns = chat, [] if chat is None else self._store.turns(chat)
        self.opened.emit()

    def send(self, text: str) -> None:
        """The message is on the disk before the model sees it."""
        self._save_ended_replies()
        if self.current is None:
            self.current = self._store.create(text)
        self._show(self._store.append(self.current, "user", text))
        self._preferences.change(unsent="")
        self._list()
        self.answer()

    def answer(self) -> None:
        """Reply to the last message. A reply to it that broke off is replaced, once the new one has begun."""
        model, settings = self._models.chosen, self._preferences.values
        if not (self.can_send and model and self.current is not None and self.turns):
            return
        *earlier, last = self.turns
        replaces = last if last.role == "assistant" else None
        turns = [turn for turn in earlier if turn.finished or turn.role == "assistant"]
        if not replaces:
            turns.append(last)
            if not last.finished:  # too long once, but perhaps for another model
                self._store.update(replace(last, finished=True))
                self.open(self.current)
        opening = [Message("system", settings.instructions)] if settings.instructions.strip() else []
        messages = [*opening, *(Message(turn.role, turn.content) for turn in turns)]
        self._draft, self.answering = _Draft(self.current, model.name, replaces), self.current
        self._runner.generate(model.name, Generate(messages, settings.sampling), self._on_text)

    def take_back(self) -> str:
        """Remove the last message, which has no reply, and return its text."""
        turn = self.turns[-1]
        self._preferences.change(unsent=turn.content)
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
        self._unsaved = [draft for draft in self._unsaved if draft.chat != chat]
        self._undo.offer(Deletion("Chat deleted", lambda: self._store.delete(chat), restore))
        self._hidden = chat
        self._list()
        if self.current == chat:
            self.open(None)

    def close(self) -> None:
        self._on_ended(None)
        self._save_ended_replies()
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
            self._write(self._draft, save)

    def _write(self, draft: _Draft, save: bool) -> None:
        if not (draft.text or draft.finished):
            return
        row = draft.turn or draft.replaces or self._store.append(draft.chat, "assistant", "", finished=False)
        draft.turn = replace(
            row, content=draft.text, model=draft.model, finished=draft.finished, fullness=draft.fullness
        )
        if draft.chat == self.current:
            started = time.monotonic()
            self._show(draft.turn)
            # A long table is slow to draw, and drawing must not take the processor from the model.
            self._throttle.setInterval(max(_SHOW_EVERY_MS, round((time.monotonic() - started) * 1000 / _DRAWING_SHARE)))
        if save or time.monotonic() - draft.saved_at >= _SAVE_EVERY_SECONDS:
            draft.saved_at = time.monotonic()
            self._store.update(draft.turn)

    def _on_ended(self, reply: Reply | None) -> None:
        draft, self._draft, failure = self._draft, None, self._runner.worker.failure
        if draft is None:
            return
        if reply:
            draft.finished = True
            if loaded := self._runner.loaded:
                draft.fullness = (reply.prompt_tokens + len(reply.token_ids)) / loaded.context
        elif isinstance(failure, TooLong):
            self._leave_out_last_message(draft.chat)
        elif failure and draft.replaces and len(draft.replaces.content) > len(draft.text):
            draft.text, draft.model = draft.replaces.content, draft.replaces.model or draft.model
        self._unsaved.append(draft)
        self._save_ended_replies()

    def _leave_out_last_message(self, chat: int) -> None:
        """Or it would make every later message too long as well."""
        if (last := self._store.turns(chat)[-1]).role == "user":
            self._store.update(replace(last, finished=False))
            if chat == self.current:
                self.open(chat)

    def _save_ended_replies(self) -> None:
        """One that cannot be saved, as on a full disk, is kept and tried again."""
        self._retry.start()
        while self._unsaved:
            self._write(self._unsaved[0], save=True)
            del self._unsaved[0]
        self._retry.stop()
