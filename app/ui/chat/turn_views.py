"""The text of one message."""

from PySide6.QtWidgets import QWidget

from app.core.chats import Turn
from app.ui.chat.markdown import settled_length
from app.ui.chat.text_block import PARAGRAPH_GAP, TextBlock
from app.ui.widgets.basics import GRID, STRETCH, column, frame, replace_contents, row

_WIDEST_BUBBLE = 70 * GRID
_LONGEST_SHOWN = 50_000  # characters of a user's message; laying out more would freeze the window
_LONGEST_TAIL = 1500  # characters of a reply that are redrawn as it grows


class UserView(QWidget):
    def __init__(self, turn: Turn) -> None:
        super().__init__()
        self.text = TextBlock()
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
        self.setLayout(layout)


class ReplyView(QWidget):
    """While a reply grows, its finished blocks are set aside and only its tail is drawn again."""

    def __init__(self, turn: Turn, live: bool) -> None:
        super().__init__()
        self.text = TextBlock()  # the tail, and at the end the whole
        self._settled = ""
        self._earlier = column(gap=PARAGRAPH_GAP / GRID)
        self.setLayout(column(self._earlier, self.text, gap=PARAGRAPH_GAP / GRID))
        self.show_turn(turn, live)

    def show_turn(self, turn: Turn, live: bool) -> None:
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
