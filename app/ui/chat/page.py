"""The conversation list, the open conversation, and what steers it."""

from functools import partial

from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut, QShowEvent
from PySide6.QtWidgets import QLayout, QStackedWidget, QWidget

from app.state.app import AppState
from app.ui.chat.chat_list import ChatList
from app.ui.chat.composer import Composer
from app.ui.chat.sampling_drawer import SamplingDrawer
from app.ui.chat.transcript import Transcript
from app.ui.widgets.basics import GRID, STRETCH, IconButton, button, column, dropdown, frame, label, logo, row
from app.ui.widgets.feedback import Meter
from app.ui.widgets.pages import centred

_WIDTH_FOR_BOTH_SIDES = 128 * GRID
_REMINDER = "Models can be wrong. This chat stays on your computer."
_BUSY_ELSEWHERE = "The model is still answering in another chat. Wait for it, or stop it."
_SUGGESTIONS = {
    "Explain something": "Explain in simple words why the sky is blue.",
    "Write an email": "Write a short, friendly email that asks to move a meeting to Friday.",
    "Get ideas": "Give me five ideas for a quick dinner.",
}


class ChatPage(QWidget):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.list, self.transcript, self.composer = ChatList(state), Transcript(state), Composer(state)
        self.drawer = SamplingDrawer(state.preferences)
        self._middle = QStackedWidget()
        self._middle.addWidget(self._greeting())
        self._middle.addWidget(self.transcript)
        self.hint = label(look="caption", wrap=True, centred=True)
        main = column(self._top_bar(), self._middle, centred(column(self.composer, self.hint), below=1), gap=0)
        main.setStretch(1, 1)
        self.setLayout(row(self.list, main, self.drawer, gap=0))

        self.transcript.taken_back.connect(self.composer.put)
        self.list.new.clicked.connect(lambda: self.composer.setFocus())
        QShortcut(QKeySequence(QKeySequence.StandardKey.New), self, self.list.new.click)
        QShortcut(QKeySequence(QKeySequence.StandardKey.Find), self, self.list.search.setFocus)
        QShortcut(QKeySequence(QKeySequence.StandardKey.Cancel), self, state.runner.worker.stop)
        for signal in (state.chats.opened, state.chats.listed, state.runner.worker.changed):
            signal.connect(self._refresh)
        state.models.changed.connect(self._fill_picker)
        self._fill_picker()
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.composer.setFocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._make_room()

    def _delete_open_chat(self) -> None:
        if (chat := self._state.chats.current) is not None:
            self._state.chats.delete(chat)

    def _make_room(self) -> None:
        self.list.setVisible(not self.settings_button.isChecked() or self.width() >= _WIDTH_FOR_BOTH_SIDES)

    def _top_bar(self) -> QLayout:
        self.picker = dropdown("Model", "picker")
        self.picker.setPlaceholderText("No model yet")
        self.picker.setMaximumWidth(40 * GRID)
        self.picker.textActivated.connect(self._state.models.choose)
        self.meter = Meter()
        self.meter.setFixedWidth(7 * GRID)
        self._meter_text = label(look="caption")
        self._fullness = frame(row(self._meter_text, self.meter))
        self._fullness.setToolTip("How much of what the model can keep in mind this chat takes up (context)")
        self.delete = IconButton("trash", "Delete this chat")
        self.delete.clicked.connect(self._delete_open_chat)
        self.settings_button = IconButton("sliders", "Reply settings")
        self.settings_button.setCheckable(True)
        self.settings_button.toggled.connect(self.drawer.slide)
        self.settings_button.toggled.connect(self._make_room)
        return row(self.picker, STRETCH, self._fullness, self.delete, self.settings_button, margin=1.5)

    def _greeting(self) -> QWidget:
        ideas = [button(name, partial(self.composer.put, text)) for name, text in _SUGGESTIONS.items()]
        title = label("What can I help with?", "title", centred=True)
        return frame(column(STRETCH, logo(6 * GRID), title, row(STRETCH, *ideas, STRETCH), STRETCH, gap=2.5))

    def _fill_picker(self) -> None:
        models = self._state.models
        self.picker.clear()
        self.picker.addItems([entry.name for entry in models.ready])
        self.picker.setCurrentIndex(models.ready.index(models.chosen) if models.chosen else -1)

    def _refresh(self) -> None:
        chats = self._state.chats
        self._middle.setCurrentIndex(1 if chats.turns else 0)
        elsewhere = self._state.runner.worker.busy and chats.answering != chats.current
        self.hint.setText(_BUSY_ELSEWHERE if elsewhere else _REMINDER)
        self.delete.setVisible(chats.current is not None)
        self._fullness.setVisible(chats.fullness is not None)
        self.meter.show_fraction(chats.fullness or 0.0)
        self._meter_text.setText(f"Chat {max(0.01, chats.fullness or 0):.0%} full")
