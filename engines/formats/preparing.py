"""Turns a source into shards, a few megabytes at a time."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.errors import LaminaError
from engines.formats import source
from engines.formats.description import resolve
from engines.formats.encodings import BLOCK_ROWS, PANEL_ROWS, Encoding, stored_bytes
from engines.formats.index import TOKENIZER_FILE, Description, FileFacts, Index, draft_of, facts_of
from engines.formats.packed import pack_floats, pack_integers, pad
from engines.formats.qualities import QUALITIES
from engines.formats.quantiser import quantise
from engines.formats.records import flush_to_disk
from engines.formats.safetensors_reader import SafetensorsReader
from engines.formats.shards import write_shard
from engines.layers.feed_forward import MixtureOfExperts
from engines.layers.parts import Tensor, tensors_of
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
    describe(source.read_config(source.files_in(folder), folder.joinpath))  # refuses in Lamina's words
    reader = SafetensorsReader(folder / name for name in request.weight_files)
    description = _untie_if_distinct(resolve(folder, draft), reader)
    architecture, quality = describe(description.config), QUALITIES[request.quality]
    encodings = {t.name: quality.encoding(architecture, t, reader.encoding(t)) for t in architecture.tensors()}
    reader.require_no_others(architecture.tensors())
    _require_uniform_experts(architecture, encodings)
    done, total = 0, sum(tensor.size for tensor in architecture.tensors())

    def advance(weights: int) -> None:
        nonlocal done
        done += weights
        task.report(Phase.PREPARING, done, total)

    entries: dict[str, dict[str, str]] = {}
    files = {TOKENIZER_FILE: _sealed(draft / TOKENIZER_FILE)}
    with ThreadPoolExecutor(min(measure_hardware().cores, _MOST_THREADS)) as pool:
        packer = _Packer(reader, pool, advance)
        for shard, tensors in _shards(architecture, encodings):
            write_shard(draft / shard, {tensor.name: packer(tensor, encodings[tensor.name]) for tensor in tensors})
            files[shard] = _sealed(draft / shard)
            entries |= {tensor.name: {"encoding": encodings[tensor.name].name, "shard": shard} for tensor in tensors}
    Index(request.fingerprint, quality.name, description, entries, files).write(draft)


def _require_uniform_experts(architecture: Architecture, encodings: Mapping[str, Encoding]) -> None:
    """One kernel serves all of a layer's experts."""
    for mixture in (layer.feed_forward for layer in architecture.layers):
        experts = mixture.experts if isinstance(mixture, MixtureOfExperts) else ()
        if len({encodings[tensor.name] for tensor in tensors_of(*experts)}) > 1:
            raise LaminaError("This model's experts mix several number types. Choose a quality other than original.")


def _sealed(file: Path) -> FileFacts:
    flush_to_disk(file)
    return facts_of(file)


def _untie_if_distinct(description: Description, reader: SafetensorsReader) -> Description:
    """Some fine-tunes train a head of their own and leave the config saying that it is tied."""
    untied = replace(description, config=description.config | {"tie_word_embeddings": False})
    architecture = describe(untied.config)
    head, embedding = architecture.head.matrix, architecture.embedding.matrix
    if head.name not in reader or untied == description:
        return description
    for tensor in (head, embedding):
        reader.encoding(tensor)
    same = all(np.array_equal(reader.read(head, *rows), reader.read(embedding, *rows)) for rows in _pieces(head))
    return description if same else untied


def _shards(architecture: Architecture, encodings: Mapping[str, Encoding]) -> Iterator[tuple[str, list[Tensor]]]:
    for section, tensors in architecture.sections().items():
        parts: list[list[Tensor]] = []
        room = 0
        for tensor in tensors:
            size = stored_bytes(tensor.shape, encodings[tensor.name])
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
    reader: SafetensorsReader
    pool: Executor
    advance: Callable[[int], None]  # told the number of weights that were just packed

    def __call__(self, tensor: Tensor, encoding: Encoding) -> NDArray[Any]:
        if not tensor.is_matrix:
            self.advance(tensor.size)
            return self.reader.read(tensor, 0, tensor.size)
        packed = np.empty(encoding.packed_shape(*tensor.shape), np.uint8)

        def pack(rows: tuple[int, int]) -> int:
            weights = self.reader.read(tensor, *rows)
            padded = pad(weights)
            if encoding.is_integer:
                blocks = pack_integers(*quantise(padded, encoding), encoding)
            else:
                blocks = pack_floats(padded, encoding)
            packed[rows[0] // BLOCK_ROWS :][: len(blocks)] = blocks
            return weights.size

        for weights in self.pool.map(pack, _pieces(tensor)):  # leaving early cancels the pieces not yet begun
            self.advance(weights)
        return packed
