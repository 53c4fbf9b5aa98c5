"""The settings that shape a reply, which slide in from the right."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QEasingCurve, QRegularExpression, Qt, QVariantAnimation
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QFrame, QLayout, QLineEdit, QPlainTextEdit, QSlider, QWidget

from app.state.preferences import Preferences
from app.ui.widgets.basics import GRID, STRETCH, button, column, label, row, with_look
from app.ui.widgets.pages import Scroller
from engines.protocol import Sampling

_WIDTH = 37 * GRID
_SLIDE_MS = 160
_HUNDREDTHS = 100


def _setting(name: str, explanation: str, control: QWidget, value: QWidget | None = None) -> QLayout:
    return column(row(label(name), STRETCH, value), control, label(explanation, "caption", wrap=True), gap=0.5)


class SamplingDrawer(QFrame):
    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        self._updates: list[Callable[[Sampling], None]] = []
        self.sliders: dict[str, QSlider] = {}
        self.instructions = QPlainTextEdit(preferences.values.instructions, tabChangesFocus=True)
        self.instructions.setPlaceholderText("For example: Answer briefly, in plain words.")
        self.instructions.setFixedHeight(11 * GRID)
        self.instructions.textChanged.connect(lambda: preferences.change(instructions=self.instructions.toPlainText()))
        self.seed = QLineEdit(placeholderText="Different every time")
        self.seed.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,9}"), self))
        self.seed.textEdited.connect(lambda text: self._change(seed=int(text) if text else None))
        settings = column(
            label("Reply settings", "heading"),
            _setting("Instructions", "System prompt: read before every chat.", self.instructions),
            self._slider("temperature", "Creativity", "Temperature: steady to surprising.", 2.0),
            self._slider("top_p", "Variety", "Top-p: lower skips unlikely words.", 1.0),
            self._slider("top_k", "Words to choose from", "Top-k: 0 sets no limit.", 200),
            _setting("Repeatable replies", "Seed: one number, one reply.", self.seed),
            button("Back to the defaults", lambda: preferences.change(sampling=Sampling())),
            STRETCH,
            gap=2.5,
            margin=2.5,
        )
        scroller = Scroller()
        scroller.hold(settings)
        scroller.setFixedWidth(_WIDTH - 1)
        with_look(self, "drawer").setLayout(row(scroller))
        self._slide = QVariantAnimation(self, duration=_SLIDE_MS, easingCurve=QEasingCurve(QEasingCurve.Type.OutCubic))
        self._slide.valueChanged.connect(self._take_width)
        self._take_width(0)
        preferences.changed.connect(self._refresh)
        self._refresh()

    def slide(self, into_view: bool) -> None:
        width = self.maximumWidth()
        self._slide.stop()
        self._slide.setKeyValues([(0.0, width), (1.0, _WIDTH if into_view else 0)])
        self._slide.start()

    def _take_width(self, width: int) -> None:
        self.setFixedWidth(width)
        self.setVisible(width > 0)

    def _slider(self, field: str, name: str, explanation: str, largest: float) -> QLayout:
        """Counts in hundredths if `largest` is a float."""
        whole = isinstance(largest, int)
        steps = 1 if whole else _HUNDREDTHS
        slider, value = QSlider(Qt.Orientation.Horizontal), label(look="muted")
        slider.setAccessibleName(name)
        slider.setRange(0, round(largest * steps))
        slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        slider.valueChanged.connect(lambda position: self._change(**{field: position if whole else position / steps}))

        def update(sampling: Sampling) -> None:
            slider.setValue(round(getattr(sampling, field) * steps))
            value.setText(f"{getattr(sampling, field):g}")

        self.sliders[field] = slider
        self._updates.append(update)
        return _setting(name, explanation, slider, value)

    def _change(self, **fields: Any) -> None:
        self._preferences.change(sampling=replace(self._preferences.values.sampling, **fields))

    def _refresh(self) -> None:
        sampling = self._preferences.values.sampling
        for update in self._updates:
            update(sampling)
        if sampling.seed != (int(self.seed.text()) if self.seed.text() else None):
            self.seed.setText("" if sampling.seed is None else str(sampling.seed))
