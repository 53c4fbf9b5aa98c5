"""One message each."""

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from app.core.chats import Turn
from app.ui.chat.markdown import settled_length
from app.ui.chat.text_block import PARAGRAPH_GAP, TextBlock
from app.ui.widgets.basics import GRID, STRETCH, IconButton, column, frame, label, replace_contents, row

_WIDEST_BUBBLE = 70 * GRID
_LONGEST_SHOWN = 50_000  # characters of a user's message; laying out more would freeze the window
_LONGEST_TAIL = 1500  # characters of a reply that are redrawn as it grows


class UserView(QWidget):
    def __init__(self, turn: Turn) -> None:
        super().__init__()
        self.turn, self.text = turn, TextBlock()
        shown, hidden = turn.content[:_LONGEST_SHOWN], len(turn.content) - _LONGEST_SHOWN
        self.text.setPlainText(f"{shown}\n… and {hidden:,} more characters" if hidden > 0 else shown)
        self.text.ensurePolished()
        widest = max(self.text.fontMetrics().horizontalAdvance(line[:200]) for line in shown.expandtabs(20).split("\n"))
        inside = column(self.text)
        inside.setContentsMargins(2 * GRID, 10, 2 * GRID, 10)
        bubble = frame(inside, "bubble")
        bubble.setMaximumWidth(min(widest + 4 * GRID + 4, _WIDEST_BUBBLE))
        self.text.setMinimumWidth(1)
        layout = row(STRETCH, bubble)
        layout.setStretch(1, 1000)
        whole = column(layout, gap=0.5)
        if not turn.finished:
            whole.addLayout(row(STRETCH, label("Too long, so the model has not read this", "caption")))
        self.setLayout(whole)


class ReplyView(QWidget):
    """While a reply grows, its finished blocks are set aside and only its tail is drawn again."""

    def __init__(self, turn: Turn, live: bool) -> None:
        super().__init__()
        self.text = TextBlock()  # the tail, and at the end the whole
        self._settled = ""
        self._earlier = column(gap=PARAGRAPH_GAP / GRID)
        self._note = label(look="caption")
        copy = IconButton("copy", "Copy this reply", size=16)
        copy.clicked.connect(self._copy)
        self._footer = frame(row(copy, self._note, STRETCH, gap=0.5))
        self.setLayout(column(column(self._earlier, self.text, gap=PARAGRAPH_GAP / GRID), self._footer, gap=0.5))
        self.show_turn(turn, live)

    def show_turn(self, turn: Turn, live: bool) -> None:
        self.turn = turn
        if not (live and turn.content.startswith(self._settled)):
            self._settled = ""
            replace_contents(self._earlier, [])
        tail = turn.content[len(self._settled) :]
        if live and len(tail) > _LONGEST_TAIL and (length := settled_length(tail)):
            block = TextBlock()
            block.show_markdown(tail[:length])
            self._earlier.addWidget(block)
            self._settled, tail = self._settled + tail[:length], tail[length:]
        self.text.show_markdown(tail)
        self._footer.setVisible(not live)
        ending = "Ends here, because the chat is full" if turn.fills_context else "" if turn.finished else "Stopped"
        self._note.setText("  ·  ".join(filter(None, (turn.model, ending))))

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.turn.content)
