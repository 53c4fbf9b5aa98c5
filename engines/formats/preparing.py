"""Turns a source into shards."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engines.compatibility.preparing import copy_model
from engines.formats.encodings import Layout, stored_bytes
from engines.formats.index import TOKENIZER_FILE, Description, FileFacts, Index, draft_of, entry_for, facts_of
from engines.formats.packing import Packer, pieces_of
from engines.formats.qualities import AS_IS, quality_named
from engines.formats.quantising.calibration import calibrate, sample_tokens
from engines.formats.readers.opening import open_description, open_reader
from engines.formats.readers.reader import Reader
from engines.formats.records import flush_to_disk
from engines.formats.shards import write_shard
from engines.formats.source import CONFIG_FILE, read_json
from engines.formats.weight_files import is_gguf
from engines.generation.vocabulary import read_vocabulary
from engines.layers.parts import Tensor
from engines.models.registry import describe, has_recipe
from engines.protocol import Phase, Prepare
from engines.runtime.hardware import measure_hardware
from engines.task import Task

_SHARD_BYTES = 256 << 20  # exceeded only by a single larger matrix
_MOST_THREADS = 8


def prepare(request: Prepare, task: Task) -> None:
    """The target appears, or replaces an older one, only when all of it is on the disk."""
    target = Path(request.target)
    draft = draft_of(target)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        is_native = is_gguf(request.weight_files[0]) or has_recipe(read_json(Path(request.source, CONFIG_FILE)))
        (_write_shards if is_native else _write_copy)(request, draft, task)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_copy(request: Prepare, draft: Path, task: Task) -> None:
    facts = copy_model(Path(request.source), request.weight_files, draft, task)
    description = open_description(Path(request.source), request.weight_files, draft)
    files = {file.name: _sealed(file) for file in draft.iterdir()}
    Index(request.fingerprint, AS_IS, description, {}, files, facts).write(draft)


def _write_shards(request: Prepare, draft: Path, task: Task) -> None:
    folder = Path(request.source)
    description = open_description(folder, request.weight_files, draft)
    reader = open_reader(folder, request.weight_files)
    description = _untie_if_distinct(description, reader)
    architecture = describe(description.config)
    found = {tensor: reader.layout(tensor) for tensor in architecture.tensors()}
    reader.require_no_others(architecture.tensors(), architecture.unused)
    is_quantised = any(each.encoding.is_integer for layout in found.values() for each in layout)
    quality = quality_named(AS_IS if is_quantised else request.quality)
    layouts = quality.layouts(architecture, found)
    done, total = 0, sum(tensor.size for tensor in found)

    def advance(weights: int) -> None:
        nonlocal done
        done += weights
        task.report(Phase.PREPARING, done, total)

    entries: dict[str, dict[str, Any]] = {}
    files, sections = {TOKENIZER_FILE: _sealed(draft / TOKENIZER_FILE)}, architecture.sections()
    with ThreadPoolExecutor(min(measure_hardware().cores, _MOST_THREADS)) as pool:
        packer = Packer(reader, layouts, pool, advance)

        def write(section: str) -> None:
            for number, tensors in enumerate(_split(sections.pop(section), layouts)):
                shard = f"{section}.{number}.safetensors"
                write_shard(draft / shard, {tensor.name: packer.take(tensor) for tensor in tensors})
                files[shard] = _sealed(draft / shard)
                entries.update({tensor.name: entry_for(tensor, layouts[tensor.name], shard) for tensor in tensors})

        if quality.calibrated and (tokens := sample_tokens(read_vocabulary(draft, description), architecture)):
            for section in calibrate(architecture, description, tokens, packer, task):
                write(section)
        for section in list(sections):
            write(section)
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
        np.array_equal(reader.floats(head, *rows), reader.floats(embedding, *rows)) for rows in pieces_of(head)
    )
    return description if same else untied


def _split(tensors: Sequence[Tensor], layouts: Mapping[str, Layout]) -> list[list[Tensor]]:
    shards: list[list[Tensor]] = []
    room = 0
    for tensor in tensors:
        size = stored_bytes(tensor.shape, layouts[tensor.name])
        if size > room:
            shards.append([])
            room = _SHARD_BYTES
        shards[-1].append(tensor)
        room -= size
    return shards
