"""What the welcome screen and the Models page both show of a model."""

from PySide6.QtWidgets import QFrame, QLabel, QLayout, QWidget

from app.core.catalogue import Offer
from app.state.models import Models
from app.ui.widgets.basics import STRETCH, IconButton, beside, button, column, frame, label, row
from app.ui.widgets.feedback import Notice, StatusView
from engines.runtime.placement import Fit
from engines.units import readable_bytes

_BADGES = {
    Fit.EASY: ("Fits this computer", "good"),
    Fit.TIGHT: ("Close other programs first", "warn"),
    Fit.TOO_BIG: ("Too big for this computer", "bad"),
}


def fit_badge(fit: Fit) -> QLabel:
    return label(*_BADGES[fit])


def summary(title: str, badges: list[QLabel], *lines: QWidget) -> QLayout:
    name = label(title, "heading")
    name.setMinimumWidth(1)
    return column(row(name, *badges, STRETCH), *lines, gap=0.5)


def offer_summary(offer: Offer, fit: Fit, recommended: bool = False) -> QLayout:
    badges = [label("Recommended", "tag")] if recommended else []
    facts = label(f"{readable_bytes(offer.download_bytes)} download  ·  {offer.licence} licence", "caption")
    return summary(offer.title, [*badges, fit_badge(fit)], label(offer.good_for, "muted"), facts)


class AddingView(QFrame):
    """The model that is being added, or why that failed. Hidden otherwise."""

    def __init__(self, models: Models) -> None:
        super().__init__()
        self._models = models
        self._title, self.status = label(look="heading", wrap=True), StatusView()
        self.cancel = button("Cancel", models.worker.stop)
        self._progress = frame(beside(column(self._title, self.status), self.cancel, gap=3, margin=2), "card")
        dismiss = IconButton("close", "Dismiss")
        dismiss.clicked.connect(models.worker.clear_error)
        self.notice = Notice(dismiss)
        self.setLayout(column(self._progress, self.notice))
        models.worker.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        worker = self._models.worker
        self._title.setText(self._models.adding)
        self.status.show_status(worker.status)
        self.notice.show_error(worker.error)
        self._progress.setVisible(worker.busy)
        self.setVisible(worker.busy or bool(worker.error))
