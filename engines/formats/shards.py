"""Shards on disk: safetensors files that hold packed matrices as bytes and vectors as float32."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import save_file

from engines.errors import LaminaError
from engines.formats.encodings import round_up, stored_bytes
from engines.formats.index import REMEDY, Index
from engines.formats.memory import allocate
from engines.formats.packed import Floats, PackedMatrix
from engines.formats.records import Damaged
from engines.formats.tensor_file import list_tensors
from engines.layers.parts import Tensor
from engines.protocol import Phase
from engines.task import Task

_ALIGNMENT = 64  # a cache line
_READ_BYTES = 64 << 20  # between progress reports


def write_shard(path: Path, tensors: dict[str, NDArray[Any]]) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        raise LaminaError(f"Lamina could not write {path}. Check that the disk has room.") from error


def read_tensors(
    folder: Path, index: Index, tensors: Sequence[Tensor], task: Task
) -> Iterator[tuple[Tensor, PackedMatrix | Floats]]:
    """Reads into one block of huge pages, which a mapped file cannot have."""
    encodings = index.encodings
    sizes = [stored_bytes(tensor.shape, encodings[tensor.name]) for tensor in tensors]
    memory = allocate(sum(round_up(size, _ALIGNMENT) for size in sizes))
    shards = {name: list_tensors(folder / name, REMEDY) for name in {index.tensors[t.name]["shard"] for t in tensors}}
    start = 0
    for tensor, size in zip(tensors, sizes, strict=True):
        data = memory[start : start + size]
        shard = index.tensors[tensor.name]["shard"]
        stored = shards[shard].get(tensor.name)
        if stored is None or stored.size != size:
            raise Damaged(folder / shard, REMEDY)
        for offset in range(0, size, _READ_BYTES):
            task.report(Phase.LOADING, start + offset, len(memory))
            stored.read_into(data[offset : offset + _READ_BYTES], offset)
        start += round_up(size, _ALIGNMENT)
        if tensor.is_matrix:
            encoding, (rows, columns) = encodings[tensor.name], tensor.shape
            yield tensor, PackedMatrix(encoding, rows, columns, data.reshape(encoding.packed_shape(rows, columns)))
        else:
            yield tensor, data.view(np.float32)
