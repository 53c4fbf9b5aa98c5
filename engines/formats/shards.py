"""Shards on disk: safetensors files that hold packed matrices as bytes and vectors as float32."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import save_file

from engines.errors import LaminaError
from engines.formats.codes import PADDING, Bytes, Floats
from engines.formats.encodings import Layout, round_up, stored_bytes
from engines.formats.index import REMEDY, Index
from engines.formats.memory import allocate
from engines.formats.packed import PackedMatrix, PackedRange
from engines.formats.records import Damaged
from engines.formats.tensor_file import list_tensors
from engines.layers.parts import Tensor
from engines.protocol import Phase
from engines.task import Task

_ALIGNMENT = 64  # a cache line
_READ_BYTES = 64 << 20  # between progress reports


def _range_name(tensor: str, number: int) -> str:
    return f"{tensor}.{number}" if number else tensor


def write_shard(path: Path, tensors: Mapping[str, PackedMatrix | Floats]) -> None:
    arrays: dict[str, NDArray[Any]] = {}
    for name, values in tensors.items():
        if not isinstance(values, PackedMatrix):
            arrays[name] = values
            continue
        for number, each in enumerate(values.ranges):
            parts = {"": each.data, ".order": each.order, ".factors": each.factors}
            arrays |= {_range_name(name, number) + ending: a for ending, a in parts.items() if a is not None}
    try:
        save_file(arrays, path)
    except SafetensorError as error:
        raise LaminaError(f"Lamina could not write {path}. Check that the disk has room.") from error


def _sizes(tensor: Tensor, layout: Layout) -> dict[str, int]:
    """The bytes of each of its arrays."""
    return {
        _range_name(tensor.name, number) + ending: size
        for number, each in enumerate(layout)
        for ending, size in each.arrays(tensor.shape[0]).items()
    } or {tensor.name: stored_bytes(tensor.shape, layout)}


def read_tensors(
    folder: Path, index: Index, tensors: Sequence[Tensor], task: Task
) -> Iterator[tuple[Tensor, PackedMatrix | Floats]]:
    """Reads into one block of huge pages, which a mapped file cannot have."""
    sizes = [_sizes(tensor, index.layouts[tensor.name]) for tensor in tensors]
    memory = allocate(sum(round_up(size, _ALIGNMENT) for arrays in sizes for size in arrays.values()))
    shards = {name: list_tensors(folder / name, REMEDY) for name in {index.tensors[t.name]["shard"] for t in tensors}}
    start = 0
    for tensor, wanted in zip(tensors, sizes, strict=True):
        shard, arrays = index.tensors[tensor.name]["shard"], {}
        for name, size in wanted.items():
            stored, arrays[name] = shards[shard].get(name), memory[start : start + size]
            if stored is None or stored.size != size:
                raise Damaged(folder / shard, REMEDY)
            for offset in range(0, size, _READ_BYTES):
                task.report(Phase.LOADING, start + offset, len(memory))
                stored.read_into(arrays[name][offset : offset + _READ_BYTES], offset)
            start += round_up(size, _ALIGNMENT)
        yield tensor, _assemble(tensor, index.layouts[tensor.name], arrays, folder / shard)


def _assemble(tensor: Tensor, layout: Layout, arrays: Mapping[str, Bytes], shard: Path) -> PackedMatrix | Floats:
    if not tensor.is_matrix:
        return arrays[tensor.name].view(np.float32)
    (rows, columns), ranges = tensor.shape, []
    for number, each in enumerate(layout):
        name = _range_name(tensor.name, number)
        order = arrays[f"{name}.order"].view(np.int32) if each.ordered else None
        if order is not None and not PADDING <= order.min() <= order.max() < columns:  # kernels follow it unchecked
            raise Damaged(shard, REMEDY)
        factors = arrays[f"{name}.factors"].view(np.float32) if each.rotation else None
        data = arrays[name].reshape(each.packed_shape(rows))
        ranges.append(PackedRange(each.encoding, data, order, each.rotation, factors))
    return PackedMatrix(rows, columns, tuple(ranges))
