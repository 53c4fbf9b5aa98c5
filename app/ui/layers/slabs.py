"""A layer plan, drawn as a row of coloured slabs."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.ui import theme
from app.ui.widgets.basics import GRID

_NUMBER_HEIGHT = 3 * GRID
_NARROWEST_NUMBERED = 15  # pixels
_HUE_SPAN = 0.24  # of the colour wheel, from the first layer to the last


class Slabs(QWidget):
    def __init__(self, height: int) -> None:
        super().__init__()
        self.plan: list[int] = []
        self._layers = 1
        self.setFixedHeight(height + _NUMBER_HEIGHT)

    def show_plan(self, plan: list[int], layers: int) -> None:
        self.plan, self._layers = plan, layers
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        pitch, height = self.width() / max(1, len(self.plan)), self.height() - _NUMBER_HEIGHT
        gap, last_hue = min(4.0, pitch / 5), theme.colour("accent").hueF()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font = painter.font()
            font.setPixelSize(11)
            painter.setFont(font)
            for place, layer in enumerate(self.plan):
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor.fromHsvF((last_hue - _HUE_SPAN * (1 - layer / self._layers)) % 1, 0.58, 0.86))
                painter.drawRoundedRect(QRectF(place * pitch + gap / 2, 0, pitch - gap, height), gap, gap)
                if pitch >= _NARROWEST_NUMBERED:
                    painter.setPen(theme.colour("muted"))
                    below = QRectF(place * pitch, height, pitch, _NUMBER_HEIGHT)
                    painter.drawText(below, Qt.AlignmentFlag.AlignCenter, str(layer))
