"""A deletion is only hidden at first, and carried out once the chance to undo it has passed."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QObject, QTimer, Signal

_CHANCE_MS = 10_000


@dataclass(frozen=True)
class Deletion:
    description: str
    carry_out: Callable[[], None]
    restore: Callable[[], None]


class Undo(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.pending: Deletion | None = None
        self._timer = QTimer(self, singleShot=True, interval=_CHANCE_MS)
        self._timer.timeout.connect(self.settle)

    def offer(self, deletion: Deletion) -> None:
        self.settle()
        self.pending = deletion
        self._timer.start()
        self.changed.emit()

    def undo(self) -> None:
        if deletion := self._take():
            deletion.restore()

    def settle(self) -> None:
        if deletion := self._take():
            deletion.carry_out()

    def _take(self) -> Deletion | None:
        deletion, self.pending = self.pending, None
        self._timer.stop()
        self.changed.emit()
        return deletion
