"""Choices that are seldom changed."""

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QComboBox, QWidget

from app.core.version import installed_version
from app.state.app import AppState
from app.ui.widgets.basics import beside, button, column, dropdown, frame, label
from app.ui.widgets.pages import Page

_THEMES = {"system": "Like the system", "light": "Light", "dark": "Dark"}
_QUALITIES = {
    "small": "Small and fastest (4-bit)",
    "balanced": "Balanced (5-bit)",
    "best": "Best (8-bit)",
    "original": "Original and slowest",
}


class SettingsPage(Page):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._preferences = state.preferences
        self.theme, self.quality = self._choice("theme", _THEMES), self._choice("quality", _QUALITIES)
        folder = QUrl.fromLocalFile(str(state.home.root))
        cards = column(
            _card("Appearance", "Light or dark colours.", self.theme),
            _card("Quality of new models", "Higher quality is more exact, but slower and larger.", self.quality),
            _card(
                "Your chats and models", str(state.home.root), button("Open", lambda: QDesktopServices.openUrl(folder))
            ),
        )
        about = f"Lamina {installed_version()}. It uses the internet only when you ask it to download a model."
        self.fill("Settings", "Changes are saved as you make them.", cards, label(about, "caption", wrap=True))

    def _choice(self, field: str, names: dict[str, str]) -> QComboBox:
        box = dropdown(field.capitalize())
        for value, name in names.items():
            box.addItem(name, value)
        box.setCurrentIndex(box.findData(getattr(self._preferences.values, field)))
        box.currentIndexChanged.connect(lambda: self._preferences.change(**{field: box.currentData()}))
        return box


def _card(name: str, explanation: str, control: QWidget) -> QWidget:
    texts = column(label(name, "heading"), label(explanation, "muted", wrap=True), gap=0.5)
    return frame(beside(texts, control, gap=2, margin=2), "card")
