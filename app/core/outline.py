"""What a model's config or header tells about it before its weights are there."""

import math
from dataclasses import dataclass
from pathlib import Path

from app.core.sources import Snapshot
from engines.formats.encodings import stored_bytes
from engines.formats.gguf.config import config_of
from engines.formats.gguf.header import Header, local_header
from engines.formats.qualities import quality_named
from engines.formats.readers.settings import require_readable
from engines.formats.source import CONFIG_FILE, read_json
from engines.models.architecture import Architecture
from engines.models.registry import describe, has_recipe

_PADDING = 1.1  # packed matrices are filled up to whole panels and spans


@dataclass(frozen=True)
class Outline:
    """Making one refuses a model that cannot run, except that only the engine knows what transformers can run."""

    architecture: Architecture | None  # None for compatibility mode
    kept_bytes: int | None  # of weights that are used as they are

    def shard_bytes(self, quality: str) -> int:
        if self.kept_bytes or not self.architecture:
            return round((self.kept_bytes or 0) * _PADDING)
        layouts = quality_named(quality).layouts(self.architecture)
        return sum(stored_bytes(tensor.shape, layouts[tensor.name]) for tensor in self.architecture.tensors())


def gguf_outline(header: Header) -> Outline:
    size = sum(stored.size if stored.kind.kept else math.prod(stored.shape) for stored in header.tensors.values())
    return Outline(describe(config_of(header)), size if header.is_quantised else None)


def checkpoint_outline(folder: Path, weight_bytes: int) -> Outline:
    """Old quantised checkpoints do not say that they are, but they take under 2 bytes a weight."""
    require_readable(fields := read_json(folder / CONFIG_FILE))
    if not has_recipe(fields):
        return Outline(None, weight_bytes)
    architecture = describe(fields)
    is_quantised = weight_bytes < 2 * sum(tensor.size for tensor in architecture.tensors())
    return Outline(architecture, weight_bytes if is_quantised else None)


def folder_outline(snapshot: Snapshot, folder: Path) -> Outline:
    if snapshot.gguf_file:
        return gguf_outline(local_header(folder, snapshot.weight_files))
    return checkpoint_outline(folder, sum((folder / name).stat().st_size for name in snapshot.weight_files))
