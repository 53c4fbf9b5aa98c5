"""Downloads from the Hugging Face Hub: pinned to a commit, resumable, checked and stoppable.

huggingface_hub supplies the addresses, the login and the listing. Its own downloads can be neither
stopped nor resumed by a later call.
"""

import hashlib
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the library is imported

import httpx2
from huggingface_hub import HfApi, errors, get_session, hf_hub_url, hf_raise_for_status
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from app.core.sources import RemoteFile, Snapshot, Source, size_on_disk
from app.core.watched import watched
from engines.errors import LaminaError
from engines.formats import source as layout
from engines.formats.records import flush_to_disk
from engines.models.registry import describe
from engines.protocol import Phase
from engines.task import Task

_ATTEMPTS = 5  # in a row that bring nothing new
_HASH_BYTES = 8 << 20
_SHA256_DIGITS = 64


@dataclass(frozen=True)
class Hub:
    endpoint: str | None = None  # by default HF_ENDPOINT, or the public Hub
    patience: float = 30.0  # seconds of silence before a connection is given up
    retry_seconds: float = 1.0  # doubles with each failed attempt

    def look_up(self, source: Source, originals: Path, task: Task) -> Snapshot:
        """Fetches the config into `originals`/fingerprint, and refuses a model that cannot run."""
        task.report(Phase.CONTACTING)
        with _explained(source):
            [(commit, files)] = watched(lambda: self._list(source), task, self.patience)
            needed = [file for file in files.values() if layout.may_be_needed(file.name)]
            fingerprint = layout.fingerprint((file.name, file.checksum, source.file or "") for file in needed)

            def fetch(name: str) -> Path:
                layout.require_small(name, files[name].size)
                self._fetch(source, commit, files[name], originals / fingerprint, task, lambda done: None)
                return originals / fingerprint / name

            describe(layout.read_config(files, fetch))
            weights = layout.weight_files(files, fetch, source.file)
        names = [*layout.description_files(files), *weights]
        return Snapshot(fingerprint, weights, commit, tuple(files[name] for name in names))

    def download(self, source: Source, snapshot: Snapshot, folder: Path, task: Task) -> None:
        """Files that are already there cost no request."""
        assert snapshot.commit
        before, total = 0, sum(file.size for file in snapshot.downloads)

        def report(done: int) -> None:
            task.report(Phase.DOWNLOADING, before + done, total)

        with _explained(source):
            for file in snapshot.downloads:
                self._fetch(source, snapshot.commit, file, folder, task, report)
                before += file.size

    def _list(self, source: Source) -> Generator[tuple[str, dict[str, RemoteFile]], None, None]:
        api = HfApi(self.endpoint)
        commit = api.model_info(source.location, revision=source.revision, timeout=self.patience).sha or "main"
        entries = [
            entry for entry in api.list_repo_tree(source.location, revision=commit) if isinstance(entry, RepoFile)
        ]
        files = [RemoteFile(e.path, e.size, e.lfs.sha256 if e.lfs else e.blob_id) for e in entries]
        # A name becomes a path on this computer, so it must be a plain one on every system.
        yield commit, {f.name: f for f in files if not f.name.startswith(".") and not set(f.name) & set("/\\:")}

    def _fetch(
        self, source: Source, commit: str, file: RemoteFile, folder: Path, task: Task, report: Callable[[int], None]
    ) -> None:
        path, partial = folder / file.name, file.partial(folder)
        if size_on_disk(path) == file.size and path.exists():
            return
        folder.mkdir(parents=True, exist_ok=True)
        url = hf_hub_url(source.location, file.name, revision=commit, endpoint=self.endpoint)
        for _ in range(2):  # the part left by an earlier run may be what is damaged
            self._fill(url, partial, file.size, task, report)
            if _checksum(partial, file, task) == file.checksum:
                flush_to_disk(partial)
                partial.replace(path)
                return
            partial.unlink()
        raise LaminaError(f"{file.name} arrived damaged twice. Try again later, or on another network.")

    def _fill(self, url: str, partial: Path, size: int, task: Task, report: Callable[[int], None]) -> None:
        failures, furthest = 0, size_on_disk(partial)
        partial.touch()
        while size_on_disk(partial) < size:
            report(size_on_disk(partial))
            try:
                with partial.open("r+b") as out:
                    for offset, piece in watched(lambda: self._stream(url, size_on_disk(partial)), task, self.patience):
                        out.seek(offset)
                        out.write(piece[: max(0, size - offset)])
                        report(out.tell())
                        if out.tell() >= size:
                            return
                raise httpx2.ReadError("The reply ended early")
            except (httpx2.TransportError, TimeoutError, errors.HfHubHTTPError) as error:
                failures = 1 if size_on_disk(partial) > furthest else failures + 1
                furthest = size_on_disk(partial)
                if failures == _ATTEMPTS or not _may_pass(error):
                    raise
                task.sleep(self.retry_seconds * 2 ** (failures - 1))

    def _stream(self, url: str, start: int) -> Generator[tuple[int, bytes], None, None]:
        """Pieces with their offsets in the file. The client drops the login when it is sent on to another host."""
        headers = build_hf_headers() | {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with get_session().stream("GET", url, headers=headers, timeout=self.patience) as response:
            hf_raise_for_status(response)
            # A server may ignore the range and send the whole file. A wrong range fails the checksum.
            offset = start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            for piece in response.iter_bytes():
                yield offset, piece
                offset += len(piece)


def _checksum(path: Path, file: RemoteFile, task: Task) -> str:
    digest = hashlib.sha256() if len(file.checksum) == _SHA256_DIGITS else hashlib.sha1(b"blob %d\0" % file.size)
    with path.open("rb") as stream:
        while piece := stream.read(_HASH_BYTES):
            digest.update(piece)
            if file.size > _HASH_BYTES:
                task.report(Phase.CHECKING, stream.tell(), file.size)
    return digest.hexdigest()


def _may_pass(error: Exception) -> bool:
    if not isinstance(error, errors.HfHubHTTPError):
        return True
    return error.response.is_server_error or error.response.status_code == HTTPStatus.TOO_MANY_REQUESTS


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    name = source.location
    try:
        yield
    except errors.GatedRepoError as error:
        raise LaminaError(
            f"{name} is open only to people who accept its licence. "
            "Accept it on huggingface.co, and put your access token in the variable HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise LaminaError(f"{name} has no revision {source.revision!r}. Check the name.") from error
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        if isinstance(error, errors.HfHubHTTPError) and _may_pass(error):
            raise LaminaError("Hugging Face is busy or out of order. Try again in a few minutes.") from error
        raise LaminaError(f"The model {name} was not found on Hugging Face, or is private. Check the name.") from error
    except errors.OfflineModeIsEnabled as error:
        raise LaminaError(f"Lamina cannot download {name} while HF_HUB_OFFLINE is set. Unset it.") from error
    except (httpx2.RequestError, TimeoutError) as error:
        raise LaminaError(
            f"Lamina could not reach Hugging Face to download {name}. Check your internet connection and try again."
        ) from error
