"""The centred column that every page is laid out in."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QLayout, QScrollArea, QWidget

from app.ui.widgets.basics import GRID, STRETCH, Part, column, frame, label, row

COLUMN_WIDTH = 760


def centred(layout: QLayout, width: int = COLUMN_WIDTH, above: int = 0, below: int = 0) -> QHBoxLayout:
    content = frame(layout)
    content.setMaximumWidth(width)
    box = row(STRETCH, content, STRETCH, gap=0)
    box.setStretch(1, 1000)
    box.setContentsMargins(3 * GRID, above * GRID, 3 * GRID, below * GRID)
    return box


class Scroller(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def hold(self, layout: QLayout) -> None:
        self.setWidget(frame(layout))


class Page(Scroller):
    def fill(self, title: str, introduction: str, *parts: Part) -> None:
        heading = column(label(title, "title"), label(introduction, "muted", wrap=True), gap=0.5)
        self.hold(centred(column(heading, *parts, STRETCH, gap=3), above=4, below=4))


def empty_state(title: str, explanation: str) -> QWidget:
    texts = label(title, "heading", centred=True), label(explanation, "muted", wrap=True, centred=True)
    return frame(column(*texts, margin=5), "card")
