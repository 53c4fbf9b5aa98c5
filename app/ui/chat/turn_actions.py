"""The buttons under a message, and the box in which it is edited."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QKeyEvent
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QWidget

from app.core.chats import Turn
from app.state.chats import Chats
from app.ui.widgets.basics import GRID, STRETCH, IconButton, button, column, label, row, with_look


class TurnActions(QWidget):
    def __init__(self, chats: Chats, turn: Turn, on_edit: Callable[[], None]) -> None:
        super().__init__()
        self.turn, self._chats, noun = turn, chats, "message" if turn.role == "user" else "reply"
        self._place = label(look="caption")
        self._earlier = _icon("left", "Earlier version", lambda: self._step(-1))
        self._later = _icon("right", "Later version", lambda: self._step(1))
        self._edit = _icon("edit", f"Edit this {noun}", on_edit)
        copy = _icon("copy", f"Copy this {noun}", lambda: QGuiApplication.clipboard().setText(self.turn.content))
        self._again = _icon("again", "Write this reply again", lambda: chats.regenerate(self.turn))
        self.setLayout(row(self._earlier, self._place, self._later, copy, self._edit, self._again, gap=0))
        self.refresh()

    def refresh(self) -> None:
        versions, may_branch = self.turn.versions or (self.turn.id,), self._chats.can_branch
        place = versions.index(self.turn.id)
        self._place.setText(f"{place + 1}/{len(versions)}")
        for part in (self._earlier, self._place, self._later):
            part.setVisible(len(versions) > 1)
        self._earlier.setEnabled(may_branch and place > 0)
        self._later.setEnabled(may_branch and place < len(versions) - 1)
        self._edit.setEnabled(may_branch)
        self._again.setVisible(self.turn.role == "assistant")
        self._again.setEnabled(self._chats.can_send)

    def _step(self, by: int) -> None:
        self._chats.show_version(self.turn.versions[self.turn.versions.index(self.turn.id) + by])


def _icon(icon: str, name: str, on_click: Callable[[], object]) -> IconButton:
    result = IconButton(icon, name, size=16)
    result.clicked.connect(lambda: on_click())
    return result


class TurnEditor(QFrame):
    def __init__(self, chats: Chats, turn: Turn, on_cancel: Callable[[], None]) -> None:
        super().__init__()
        self._chats, self._turn = chats, turn
        self.input = with_look(QPlainTextEdit(turn.content, tabChangesFocus=True), "bare")
        self.input.setAccessibleName("Edited text")
        self.input.setFixedHeight(18 * GRID)
        self.input.moveCursor(self.input.textCursor().MoveOperation.End)
        self.input.textChanged.connect(self.refresh)
        self._save = button("Save and send" if turn.role == "user" else "Save", self._finish, "primary")
        note = label("The present version is kept too.", "caption")
        controls = row(note, STRETCH, button("Cancel", on_cancel), self._save)
        with_look(self, "card").setLayout(column(self.input, controls, margin=1.5))
        self.setFocusProxy(self.input)

    def refresh(self) -> None:
        self._save.setEnabled(self._chats.can_branch and bool(self.input.toPlainText().strip()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self._save.isEnabled():
            self._finish()  # only Ctrl+Enter gets past the text box
        else:
            super().keyPressEvent(event)

    def _finish(self) -> None:
        self._chats.edit(self._turn, self.input.toPlainText().strip())
