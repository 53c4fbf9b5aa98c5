"""The models on this computer, and ways to get more."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from app.core.catalogue import Offer
from app.core.library import Entry
from app.state.app import AppState
from app.ui.models.cards import AddingView, fit_badge, offer_summary, summary
from app.ui.widgets.basics import IconButton, beside, button, column, frame, label, replace_contents
from app.ui.widgets.pages import Page, empty_state
from engines.runtime.hardware import Hardware
from engines.runtime.placement import place_whole
from engines.units import readable_bytes


class ModelsPage(Page):
    chat_wanted = Signal()

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state, self._models = state, state.models
        self._was_busy = False
        self._owned, self._offered = column(), column()
        self.adding = AddingView(self._models)
        self.location = QLineEdit(placeholderText="A name or link from Hugging Face")
        self.location.setAccessibleName("Model to add")
        self.location.returnPressed.connect(self._add_typed)
        choosers = button("Choose a file…", self._add_file), button("Choose a folder…", self._add_folder)
        other = beside(self.location, button("Add", self._add_typed), *choosers)
        note = label(
            "Llama, Mistral, Qwen, Gemma and Phi models run at full speed, and most others more slowly. "
            "Lamina reads GGUF, safetensors, GPTQ, AWQ and EXL2 files.",
            "caption",
            wrap=True,
        )
        self._other = frame(column(other, note, margin=2), "card")
        self.fill(
            "Models",
            "A model is the part that writes the replies. Larger ones know more, and smaller ones are faster.",
            self.adding,
            column(label("On this computer", "heading"), self._owned),
            column(label("Get another", "heading"), self._offered, self._other),
        )
        self._models.changed.connect(self._rebuild)
        self._models.worker.changed.connect(self._on_work)

    def showEvent(self, event: QShowEvent) -> None:
        self._models.refresh()
        self._rebuild()

    def _on_work(self) -> None:
        if self._models.worker.busy != self._was_busy:
            self._was_busy = self._models.worker.busy
            self._rebuild()
            self.verticalScrollBar().setValue(0)

    def _rebuild(self) -> None:
        if not self.isVisible():
            return
        hardware, entries = self._state.runner.hardware(), self._models.entries
        cards = [self._owned_card(entry, hardware) for entry in entries]
        replace_contents(self._owned, cards or [empty_state("No models yet", "Download one from the list below.")])
        offers = [o for o in self._models.offers if not any(entry.source.is_same_model(o.source) for entry in entries)]
        replace_contents(self._offered, [self._offer_card(offer, hardware) for offer in offers])
        self._other.setEnabled(not self._models.worker.busy)

    def _owned_card(self, entry: Entry, hardware: Hardware) -> QWidget:
        badges = [] if entry.finished else [label("Unfinished", "warn")]
        if index := self._models.index(entry):
            badges.append(fit_badge(place_whole(index, hardware).fit))
            if index.compatibility:
                badges.append(label("Slower: compatibility mode", "warn"))
        good_for = [label(o.good_for, "muted") for o in self._models.offers if o.source.is_same_model(entry.source)]
        size = readable_bytes(self._models.library.disk_bytes(entry.name))
        facts = label(f"{size} on disk  ·  Quality: {entry.quality}  ·  {entry.source}", "caption", wrap=True)
        if entry.finished:
            action = button("Chat", lambda: self._chat_with(entry), "primary")
        else:
            action = button("Resume", lambda: self._models.resume(entry))
        remove = IconButton("trash", "Remove from this computer")
        remove.clicked.connect(lambda: self._models.remove(entry.name))
        action.setEnabled(entry.finished or not self._models.worker.busy)
        remove.setEnabled(not self._models.worker.busy)
        return frame(beside(summary(entry.name, badges, *good_for, facts), action, remove, margin=2), "card")

    def _offer_card(self, offer: Offer, hardware: Hardware) -> QWidget:
        download = button("Download", lambda: self._models.add(offer.hub_id))
        download.setEnabled(not self._models.worker.busy)
        fit = offer.fit(self._state.preferences.values.quality, hardware)
        return frame(beside(offer_summary(offer, fit), download, margin=2), "card")

    def _chat_with(self, entry: Entry) -> None:
        self._models.choose(entry.name)
        self.chat_wanted.emit()

    def _add_typed(self) -> None:
        if self.location.text().strip():
            self._models.add(self.location.text())

    def _add_file(self) -> None:
        kinds = "Models (*.gguf *.safetensors *.bin *.pt);;All files (*)"
        if file := QFileDialog.getOpenFileName(self, "Choose a model's file", filter=kinds)[0]:
            self._models.add(file)

    def _add_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self._models.add(folder)
