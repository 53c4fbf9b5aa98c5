"""The open conversation. Older messages get their widgets only when the user scrolls up to them."""

from itertools import takewhile

from PySide6.QtCore import Signal

from app.core.chats import Turn
from app.state.app import AppState
from app.ui.chat.turn_row import TurnRow
from app.ui.widgets.basics import STRETCH, button, column, frame, row
from app.ui.widgets.feedback import Notice, StatusView
from app.ui.widgets.pages import Scroller, centred
from engines.errors import TooLong

_PAGE_TURNS = 30
_NEAR_END = 24  # pixels


class Transcript(Scroller):
    taken_back = Signal(str)  # the text of a message that the user wants to edit

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.views: list[TurnRow] = []
        self._chats, self._worker = state.chats, state.runner.worker
        self._kept_from_end: int | None = 0  # pixels; 0 follows the reply, None leaves the view where it is
        self._turns = column(gap=1.5)
        self.status, self.notice = StatusView(), Notice()
        self.retry, self.edit = button("Try again", self._chats.answer), button("Edit message", self._take_back)
        self.resume = button("Continue", self._chats.resume)
        self._remedies = frame(row(self.resume, self.retry, self.edit, STRETCH))
        after = column(self.status, self.notice, self._remedies)
        self.hold(centred(column(self._turns, after, STRETCH, gap=2), above=2, below=2))
        self.verticalScrollBar().rangeChanged.connect(self._on_grown)
        self.verticalScrollBar().valueChanged.connect(self._on_scrolled)
        self._chats.opened.connect(self._rebuild)
        self._chats.turn_changed.connect(self._on_turn)
        self._worker.changed.connect(self._show_work)
        state.models.changed.connect(self._show_work)
        self._rebuild()

    def _view(self, turn: Turn) -> TurnRow:
        view = TurnRow(self._chats, turn)
        view.refresh(self._chats.first_read)
        return view

    def _rebuild(self) -> None:
        """Messages before the place where two branches part keep their widgets, and so the view stays put."""
        turns, kept = self._chats.turns, 0
        first = next((at for at, turn in enumerate(turns) if self.views and turn.id == self.views[0].turn.id), None)
        if first is not None:
            pairs = zip(self.views, turns[first:], strict=False)
            kept = len(list(takewhile(lambda p: (p[0].turn, p[0].turn.versions) == (p[1], p[1].versions), pairs)))
        if first is None or len(turns) - first - kept > _PAGE_TURNS:
            first, kept = max(0, len(turns) - _PAGE_TURNS), 0
        for old in self.views[kept:]:
            old.hide()
            old.deleteLater()
        self.views[kept:] = [self._view(turn) for turn in turns[first + kept :]]
        for view in self.views[kept:]:
            self._turns.addWidget(view)
        if not kept or not self._chats.can_branch:
            self._follow()
        self._show_work()

    def _on_turn(self, turn: Turn) -> None:
        if self.views and self.views[-1].turn.id == turn.id:
            self.views[-1].show_turn(turn)
            self.views[-1].refresh(self._chats.first_read)
            return
        self.views.append(self._view(turn))
        self._turns.addWidget(self.views[-1])
        if turn.role == "user":
            self._follow()

    def _show_work(self) -> None:
        chats, turns = self._chats, self._chats.turns
        here = chats.current is not None and chats.answering == chats.current
        self.status.show_status(self._worker.status if here else None)
        self.notice.show_error(self._worker.error if here else "")
        last = turns[-1] if turns and chats.can_send else None
        too_long = here and isinstance(self._worker.failure, TooLong)
        is_cut_off = last and last.role == "assistant" and (not last.finished or last.fills_context)
        offered = {
            self.resume: is_cut_off and not too_long,
            self.retry: last and (last.role == "user" or not last.finished) and not too_long,
            self.edit: last and last.role == "user",
        }
        first_read = chats.first_read
        for view in self.views:
            view.refresh(first_read)
        for remedy, applies in offered.items():
            remedy.setVisible(bool(applies))
        self._remedies.setVisible(any(offered.values()))

    def _take_back(self) -> None:
        self.taken_back.emit(self._chats.take_back())

    def _follow(self) -> None:
        self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())
        self._kept_from_end = 0

    def _on_grown(self, _minimum: int, maximum: int) -> None:
        if (kept := self._kept_from_end) is not None:
            self.verticalScrollBar().setValue(maximum - kept)
            self._kept_from_end = kept

    def _on_scrolled(self, value: int) -> None:
        from_end = self.verticalScrollBar().maximum() - value
        self._kept_from_end = 0 if from_end <= _NEAR_END else None
        unseen = len(self._chats.turns) - len(self.views)
        if value == 0 and from_end and unseen > 0:
            for turn in reversed(self._chats.turns[max(0, unseen - _PAGE_TURNS) : unseen]):
                self.views.insert(0, self._view(turn))
                self._turns.insertWidget(0, self.views[0])
            self._kept_from_end = from_end
