"""Turns a source into shards, a few megabytes at a time."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from engines.formats.codes import Codes, Floats
from engines.formats.encodings import BLOCK_ROWS, PANEL_ROWS, Layout, stored_bytes
from engines.formats.index import TOKENIZER_FILE, Description, FileFacts, Index, draft_of, entry_for, facts_of
from engines.formats.packed import PackedMatrix, PackedRange, pack_codes, pack_floats
from engines.formats.qualities import AS_IS, quality_named
from engines.formats.quantiser import quantise
from engines.formats.readers.opening import open_description, open_reader
from engines.formats.readers.reader import Reader
from engines.formats.records import flush_to_disk
from engines.formats.shards import write_shard
from engines.layers.parts import Tensor
from engines.models.architecture import Architecture
from engines.models.registry import describe
from engines.protocol import Phase, Prepare
from engines.runtime.hardware import measure_hardware
from engines.task import Task

_PIECE_WEIGHTS = 1 << 19  # as float32 they stay near the processor
_SHARD_BYTES = 256 << 20  # exceeded only by a single larger matrix
_MOST_THREADS = 8


def prepare(request: Prepare, task: Task) -> None:
    """The target appears, or replaces an older one, only when all of it is on the disk."""
    target = Path(request.target)
    draft = draft_of(target)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        _write_model(request, draft, task)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_model(request: Prepare, draft: Path, task: Task) -> None:
    folder = Path(request.source)
    description = open_description(folder, request.weight_files, draft)
    reader = open_reader(folder, request.weight_files)
    description = _untie_if_distinct(description, reader)
    architecture = describe(description.config)
    found = {tensor: reader.layout(tensor) for tensor in architecture.tensors()}
    reader.require_no_others(architecture.tensors(), architecture.unused)
    is_quantised = any(each.encoding.is_integer for layout in found.values() for each in layout)
    quality = quality_named(AS_IS if is_quantised else request.quality)
    layouts = {tensor.name: quality.layout(architecture, tensor, layout) for tensor, layout in found.items()}
    done, total = 0, sum(tensor.size for tensor in architecture.tensors())

    def advance(weights: int) -> None:
        nonlocal done
        done += weights
        task.report(Phase.PREPARING, done, total)

    entries: dict[str, dict[str, Any]] = {}
    files = {TOKENIZER_FILE: _sealed(draft / TOKENIZER_FILE)}
    with ThreadPoolExecutor(min(measure_hardware().cores, _MOST_THREADS)) as pool:
        packer = _Packer(reader, pool, advance)
        for shard, tensors in _shards(architecture, layouts):
            write_shard(draft / shard, {tensor.name: packer(tensor, layouts[tensor.name]) for tensor in tensors})
            files[shard] = _sealed(draft / shard)
            entries |= {tensor.name: entry_for(tensor, layouts[tensor.name], shard) for tensor in tensors}
    Index(request.fingerprint, quality.name, description, entries, files).write(draft)


def _sealed(file: Path) -> FileFacts:
    flush_to_disk(file)
    return facts_of(file)


def _untie_if_distinct(description: Description, reader: Reader) -> Description:
    """Some fine-tunes train a head of their own and leave the config saying that it is tied."""
    untied = replace(description, config=description.config | {"tie_word_embeddings": False})
    architecture = describe(untied.config)
    head, embedding = architecture.head.matrix, architecture.embedding.matrix
    if not reader.holds(head) or untied == description:
        return description
    same = reader.layout(head) == reader.layout(embedding) and all(
        np.array_equal(_as_floats(reader.read(head, *rows)), _as_floats(reader.read(embedding, *rows)))
        for rows in _pieces(head)
    )
    return description if same else untied


def _as_floats(rows: Floats | list[Codes]) -> Floats:
    return rows if isinstance(rows, np.ndarray) else np.hstack([codes.weights() for codes in rows])


def _shards(architecture: Architecture, layouts: Mapping[str, Layout]) -> Iterator[tuple[str, list[Tensor]]]:
    for section, tensors in architecture.sections().items():
        parts: list[list[Tensor]] = []
        room = 0
        for tensor in tensors:
            size = stored_bytes(tensor.shape, layouts[tensor.name])
            if size > room:
                parts.append([])
                room = _SHARD_BYTES
            parts[-1].append(tensor)
            room -= size
        yield from ((f"{section}.{number}.safetensors", part) for number, part in enumerate(parts))


def _pieces(matrix: Tensor) -> list[tuple[int, int]]:
    """Ranges of rows, in whole panels."""
    rows, columns = matrix.shape
    step = max(1, _PIECE_WEIGHTS // (PANEL_ROWS * columns)) * PANEL_ROWS
    return [(first, min(rows, first + step)) for first in range(0, rows, step)]


@dataclass(frozen=True)
class _Packer:
    reader: Reader
    pool: Executor
    advance: Callable[[int], None]  # told the number of weights that were just packed

    def __call__(self, tensor: Tensor, layout: Layout) -> PackedMatrix | Floats:
        if not tensor.is_matrix:
            self.advance(tensor.size)
            return self.reader.vector(tensor)
        rows, columns = tensor.shape
        data = [np.empty(each.packed_shape(rows), np.uint8) for each in layout]

        def pack(piece: tuple[int, int]) -> list[PackedRange]:
            found, encoding = self.reader.read(tensor, *piece), layout[0].encoding
            if not isinstance(found, np.ndarray):
                return [pack_codes(codes) for codes in found]
            return [pack_codes(quantise(found, encoding)) if encoding.is_integer else pack_floats(found, encoding)]

        pieces = _pieces(tensor)
        # Leaving early cancels the pieces not yet begun.
        for (first, last), ranges in zip(pieces, self.pool.map(pack, pieces), strict=True):
            for whole, part in zip(data, ranges, strict=True):
                whole[first // BLOCK_ROWS :][: len(part.data)] = part.data
            self.advance((last - first) * columns)
        return PackedMatrix(rows, columns, tuple(replace(r, data=whole) for r, whole in zip(ranges, data, strict=True)))
