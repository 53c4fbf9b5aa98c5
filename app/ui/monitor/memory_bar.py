"""A stacked bar with its legend."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.ui import theme
from app.ui.widgets.basics import GRID
from engines.units import readable_bytes

_BAR_HEIGHT = 2 * GRID


class MemoryBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[tuple[str, int, str]] = []
        self.setFixedHeight(6 * GRID)

    def show_parts(self, parts: list[tuple[str, int, str]]) -> None:
        """Each is a name, its bytes and a colour of the theme."""
        self._parts = parts
        self.setAccessibleName(", ".join(f"{name} {readable_bytes(size)}" for name, size, _ in parts))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        total = max(1, sum(size for _, size, _ in self._parts))
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(0, 0, self.width(), _BAR_HEIGHT), GRID, GRID)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            left = legend = 0.0
            for name, size, colour in self._parts:
                segment, width = QPainterPath(), self.width() * size / total
                segment.addRect(QRectF(left, 0, width, _BAR_HEIGHT))
                painter.fillPath(outline.intersected(segment), theme.colour(colour))
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.colour(colour))
                painter.drawEllipse(QRectF(legend, 4 * GRID - 1, 10, 10))
                painter.setPen(theme.colour("muted"))
                text = f"{name} {readable_bytes(size)}"
                area = QRectF(legend + 2 * GRID, 3 * GRID, self.width(), 3 * GRID)
                painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, text)
                left += width
                legend += painter.fontMetrics().horizontalAdvance(text) + 5 * GRID
