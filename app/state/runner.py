"""The engine as the window sees it: which model it holds, and how its last reply went."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import psutil
from PySide6.QtCore import QObject, Signal

from app.core.engine import Engine
from app.core.installer import Installer
from app.state.models import Models
from app.state.worker import Worker
from engines.protocol import Generate, Load, Loaded, Reply
from engines.runtime.hardware import Hardware, measure_hardware
from engines.task import Task


class Runner(QObject):
    changed = Signal()

    def __init__(self, engine: Engine, installer: Installer, models: Models, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(self)
        self.worker.ended.connect(self._on_ended)
        self.model = ""
        self.loaded: Loaded | None = None
        self.last_reply: Reply | None = None
        self.arrangements: dict[str, str | None] = {}  # layer plans by model name, for as long as the window is open
        self._engine = engine
        self._installer = installer
        self._models = models
        models.changed.connect(self._drop_removed_model)

    def generate(
        self, model: str, request: Generate, on_text: Callable[[str], None], on_forget: Callable[[int], None]
    ) -> None:
        """Loads the model if need be. After a crash, that happens only when the user next asks."""
        layers = self.arrangements.get(model)

        def job(task: Task) -> Reply:
            folder = self._installer.ready(model, task)
            loaded = self._engine.load(Load(str(folder), layers=layers), task)
            self.worker.post(lambda: self._on_loaded(model, loaded))
            post = self.worker.post
            return self._engine.generate(
                request, task, lambda text: post(lambda: on_text(text)), lambda first: post(lambda: on_forget(first))
            )

        self.worker.start(job)

    def unload(self) -> None:
        if not self.worker.busy:
            self._engine.close()
            self.loaded = None
            self.changed.emit()

    def memory_in_use(self) -> int:
        """By the engine process, in bytes."""
        with suppress(psutil.Error):
            if process := self._engine.process_id:
                return psutil.Process(process).memory_info().rss
        return 0

    def hardware(self) -> Hardware:
        """As another model would find it: loading one frees what the present one holds."""
        now = measure_hardware()
        return replace(now, free_memory=now.free_memory + self.memory_in_use())

    def close(self) -> None:
        self.worker.stop_and_wait()
        self._engine.close()

    def _on_loaded(self, model: str, loaded: Loaded) -> None:
        if (model, loaded) != (self.model, self.loaded):
            self.model, self.loaded, self.last_reply = model, loaded, None
            self.changed.emit()

    def _on_ended(self, reply: Reply | None) -> None:
        self.last_reply = reply or self.last_reply
        if not self._engine.is_loaded:
            self.loaded = None
        self._drop_removed_model()
        self.changed.emit()

    def _drop_removed_model(self) -> None:
        if self.loaded and all(entry.name != self.model for entry in self._models.ready):
            self.worker.stop()
            self.unload()
