"""The box in which the user writes, with the button that sends or stops."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QInputMethodEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QPlainTextEdit

from app.state.app import AppState
from app.ui.widgets.basics import GRID, IconButton, beside, with_look

_MOST_LINES = 8
_PADDING = 6


class _Input(QPlainTextEdit):
    submitted = Signal()

    def __init__(self) -> None:
        super().__init__(tabChangesFocus=True)
        self._composing = False
        with_look(self, "bare").setAccessibleName("Message")
        self.document().setDocumentMargin(_PADDING)
        self.textChanged.connect(self._fit)
        self._fit()

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
        elif not self._composing:  # there, Enter confirms the characters
            self.submitted.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        self.ensurePolished()
        document, line = self.document(), self.fontMetrics().lineSpacing() + 1
        blocks = [document.findBlockByNumber(number) for number in range(min(document.blockCount(), _MOST_LINES))]
        for block in blocks:
            self.blockBoundingRect(block)  # has it wrapped, which Qt otherwise puts off until it is painted
        lines = min(sum(max(1, block.lineCount()) for block in blocks), _MOST_LINES)
        self.setFixedHeight(lines * line + 2 * _PADDING + 1)
        policy = Qt.ScrollBarPolicy
        self.setVerticalScrollBarPolicy(policy.ScrollBarAsNeeded if lines == _MOST_LINES else policy.ScrollBarAlwaysOff)


class Composer(QFrame):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.input = _Input()
        self.button = IconButton("send", "Send", "round", tint="on_accent")
        self.button.setFixedSize(4 * GRID, 4 * GRID)
        layout = beside(self.input, self.button)
        layout.setContentsMargins(12, GRID, GRID, GRID)
        layout.setAlignment(self.button, Qt.AlignmentFlag.AlignBottom)
        with_look(self, "composer").setLayout(layout)
        self.setFocusProxy(self.input)
        self.input.appendPlainText(state.preferences.values.unsent)
        self.input.submitted.connect(self._send)
        self.button.clicked.connect(self._press)
        for signal in (self.input.textChanged, state.runner.worker.changed, state.models.changed):
            signal.connect(self._refresh)
        self._refresh()

    def put(self, text: str) -> None:
        """Keeps whatever is already typed."""
        self.input.appendPlainText(text)
        self.setFocus()

    def _press(self) -> None:
        if self._state.runner.worker.busy:
            self._state.runner.worker.stop()
        else:
            self._send()

    def _send(self) -> None:
        if self._state.chats.can_send and (text := self.input.toPlainText().strip()):
            self._state.chats.send(text)
            self.input.clear()

    def _refresh(self) -> None:
        busy = self._state.runner.worker.busy
        if (name := "Stop" if busy else "Send") != self.button.text():
            self.button.become(name.lower(), name)
        self.button.setEnabled(busy or (self._state.chats.can_send and not self.input.document().isEmpty()))
        self.input.setPlaceholderText(
            "Write a message" if self._state.models.chosen else "Get a model under Models first"
        )
