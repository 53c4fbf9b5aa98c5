"""The models that the user has. Each lies in a folder of its own, with its download and its shards."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from app.core.home import Home
from app.core.sources import RemoteFile, Snapshot, Source, local_path
from engines.errors import LaminaError
from engines.formats.index import REMEDY
from engines.formats.records import Damaged, read_record, write_record
from engines.protocol import Phase
from engines.task import POLL_SECONDS, Task

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
LONGEST_NAME = 200
_RECORD_FILE = "model.json"


@dataclass(frozen=True)
class Entry:
    name: str
    source: Source
    snapshot: Snapshot  # the version that was last added
    quality: str  # used unless another is asked for
    finished: bool  # False while its first download or preparation is incomplete

    def pin(self, source: Source) -> Source:
        """Once one of a source's GGUF files has been chosen, the model stays with it."""
        return replace(source, file=source.file or self.snapshot.gguf_file)


class Library:
    """Names are compared without regard to letter case."""

    def __init__(self, home: Home) -> None:
        self.home = home

    def folder(self, name: str) -> Path:
        """Valid on every file system, whatever the name."""
        folded = name.casefold()
        digest = hashlib.sha256(folded.encode(errors="surrogatepass")).hexdigest()[:8]
        return self.home.models / f"{re.sub(r'[^a-z0-9]+', '-', folded)[:40].strip('-') or 'model'}-{digest}"

    def shards(self, name: str, quality: str) -> Path:
        return self.folder(name) / quality

    def originals(self, name: str) -> Path:
        return self.folder(name) / "download"

    def entries(self) -> list[Entry]:
        found = []
        for record in self.home.models.glob(f"*/{_RECORD_FILE}"):
            try:
                found.append(_read_entry(record))
            except LaminaError:
                log.exception("One model is left out of the list")
        return sorted(found, key=lambda entry: entry.name.casefold())

    def get(self, name: str) -> Entry | None:
        """A damaged record counts as none, so that adding the model again repairs it."""
        with suppress(Damaged):
            return _read_entry(self.folder(name) / _RECORD_FILE)
        return None

    def find(self, text: str) -> Entry | None:
        """By name, or else by the Hub id, folder or file that it came from, which need no longer exist."""
        if entry := self.get(text):
            return entry
        path = local_path(text)
        sources = (
            Source(text, on_hub=True),
            Source(os.path.realpath(path), on_hub=False),
            Source(os.path.realpath(path.parent), on_hub=False, file=path.name),
        )
        found = [entry for entry in self.entries() if any(map(entry.source.is_same_model, sources))]
        if len(found) > 1:
            raise LaminaError(f"Several models came from there. Name one: {', '.join(entry.name for entry in found)}.")
        return found[0] if found else None

    def unreadable(self) -> list[Path]:
        """Folders that take up room, but that `entries` cannot list."""
        return sorted(set(self.home.models.glob("*/")) - {self.folder(entry.name) for entry in self.entries()})

    def with_source(self, source: Source) -> Entry | None:
        return next((entry for entry in self.entries() if entry.source.is_same_model(source)), None)

    def unused_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while self.get(name):
            number += 1
            name = f"{wanted}-{number}"
        return name

    def save(self, entry: Entry) -> None:
        self.folder(entry.name).mkdir(parents=True, exist_ok=True)
        write_record(self.folder(entry.name) / _RECORD_FILE, FORMAT_VERSION, asdict(entry))

    def remove(self, name: str, task: Task) -> None:
        """Deletes what Lamina wrote, and never a folder that the model was added from."""
        if not self.folder(name).exists():
            raise LaminaError(f"There is no model named {name!r} in the library. See lamina list for the names.")
        with self.locked(name, task):
            shutil.rmtree(self.folder(name))

    def disk_bytes(self, name: str) -> int:
        total = 0
        for path in self.folder(name).rglob("*"):
            with suppress(FileNotFoundError):  # a download may be renaming it
                total += path.stat().st_size if path.is_file() else 0
        return total

    @contextmanager
    def locked(self, name: str, task: Task) -> Iterator[None]:
        """Keeps two processes from writing one model. The system frees the lock of a process that dies."""
        self.home.locks.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.home.locks / f"{self.folder(name).name}.lock")
        while not lock.is_locked:
            try:
                lock.acquire(timeout=POLL_SECONDS)
            except Timeout:
                task.report(Phase.WAITING)
        try:
            yield
        finally:
            lock.release()


def _read_entry(record: Path) -> Entry:
    fields = read_record(record, FORMAT_VERSION, REMEDY)
    try:
        snapshot = fields.pop("snapshot")
        downloads = tuple(RemoteFile(**file) for file in snapshot.pop("downloads"))
        return Entry(
            source=Source(**fields.pop("source")), snapshot=Snapshot(downloads=downloads, **snapshot), **fields
        )
    except (TypeError, KeyError, AttributeError) as error:
        raise Damaged(record, REMEDY) from error
