"""Reads an unquantised model's weights in blocks of rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from engines.errors import LaminaError
from engines.formats.encodings import ENCODINGS, Encoding
from engines.formats.packed import Floats, widen
from engines.formats.source import FRESH_COPY
from engines.formats.tensor_file import StoredTensor, list_tensors
from engines.layers.parts import Fused, Tensor
from engines.models.config import MOST_EXPERTS

_ENCODINGS = {"BF16": ENCODINGS["bfloat16"], "F16": ENCODINGS["float16"], "F32": ENCODINGS["float32"]}
_TEXT_PART = "language_model."  # of a model that also sees pictures
_STACKED = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
_DERIVED = ".rotary_emb.inv_freq"  # old checkpoints store it; it follows from the config


class SafetensorsReader:
    def __init__(self, files: Iterable[Path]) -> None:
        self._stored: dict[str, StoredTensor] = {}
        for file in files:
            for name, stored in list_tensors(file, FRESH_COPY).items():
                self._stored.update(_unstacked(name.replace(_TEXT_PART, ""), stored))

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def require_no_others(self, expected: Iterable[Tensor]) -> None:
        """A layer's weight that the recipe does not read would make the model answer wrongly, and without a sign."""
        for name in sorted(self._stored.keys() - {_holder(tensor).name for tensor in expected}):
            if name.startswith("model.layers.") and not name.endswith(_DERIVED):
                raise LaminaError(
                    f"The model has more layers or parts than its config.json names, such as {name}. {FRESH_COPY}"
                )

    def encoding(self, tensor: Tensor) -> Encoding:
        """Also checks that the tensor is there, in the shape that the recipe expects."""
        tensor = _holder(tensor)
        stored = self._stored.get(tensor.name)
        if stored is None:
            raise LaminaError(f"The model's weights are incomplete: {tensor.name} is missing. {FRESH_COPY}")
        if stored.dtype not in _ENCODINGS:
            raise LaminaError(f"Lamina cannot read weights of type {stored.dtype}. Choose the unquantised model.")
        if stored.shape != tensor.shape:
            raise LaminaError(
                f"The model's weights do not match its config.json: {tensor.name} has the shape "
                f"{list(stored.shape)} instead of {list(tensor.shape)}. {FRESH_COPY}"
            )
        return _ENCODINGS[stored.dtype]

    def read(self, tensor: Tensor, first: int, last: int) -> Floats:
        """Rows `first` to `last` of a matrix, or those numbers of a vector."""
        stored = self._stored[_holder(tensor).name]
        row_bytes = stored.size * math.prod(tensor.shape[1:]) // math.prod(stored.shape)
        data = np.empty((last - first) * row_bytes, np.uint8)
        place = tensor.fused or Fused("", 0, 0, run=last, period=0)
        for start in (first, *range(first - first % place.run + place.run, last, place.run)):
            run, within = divmod(start, place.run)
            piece = data[(start - first) * row_bytes :][: (place.run - within) * row_bytes]
            stored.read_into(piece, (place.first_row + run * place.period + within) * row_bytes)
        values = widen(data, self.encoding(tensor)).reshape(-1, *tensor.shape[1:])
        if not np.isfinite(values).all():
            raise LaminaError(f"The model's weights are damaged: {tensor.name} holds invalid numbers. {FRESH_COPY}")
        return values + np.float32(tensor.offset) if tensor.offset else values


def _holder(tensor: Tensor) -> Tensor:
    """The source's tensor that this one is all or a part of."""
    if tensor.fused:
        return Tensor(f"{tensor.fused.module}.{tensor.name.rpartition('.')[2]}", (tensor.fused.rows, *tensor.shape[1:]))
    return Tensor(tensor.name, tensor.source_shape or tensor.shape)


def _unstacked(name: str, stored: StoredTensor) -> Iterator[tuple[str, StoredTensor]]:
    """Newer files hold a layer's experts in two tensors [experts, rows, columns]. This names each matrix in them."""
    module, _, kind = name.rpartition(".")
    parts = _STACKED.get(kind) if module.endswith(".experts") and len(stored.shape) == 3 else None
    if not parts or not stored.size or stored.shape[0] > MOST_EXPERTS:
        yield name, stored
        return
    experts, rows, columns = stored.shape
    size = stored.size // experts // len(parts)
    for place, (expert, part) in enumerate(product(range(experts), parts)):
        matrix = replace(stored, shape=(rows // len(parts), columns), start=stored.start + place * size, size=size)
        yield f"{module}.{expert}.{part}.weight", matrix
