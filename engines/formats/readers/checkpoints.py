"""Weight files in the Hugging Face layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from engines.errors import LaminaError
from engines.formats.codes import Floats
from engines.formats.encodings import ENCODINGS, Encoding, Layout, plain
from engines.formats.packed import widen
from engines.formats.readers.reader import SourceTensor
from engines.formats.source import FRESH_COPY
from engines.formats.tensor_file import StoredTensor, list_tensors
from engines.models.config import MOST_EXPERTS

_ENCODINGS = {"BF16": ENCODINGS["bfloat16"], "F16": ENCODINGS["float16"], "F32": ENCODINGS["float32"]}
_TEXT_PART = "language_model."  # of a model that also sees pictures
_STACKED = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}


@dataclass(frozen=True)
class FloatTensor:
    stored: StoredTensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def layout(self) -> Layout:
        return plain(self._encoding, self.shape[-1] if self.shape else 1)

    def read(self, first: int, last: int) -> Floats:
        row_bytes = self.stored.size // self.shape[0]
        data = np.empty((last - first) * row_bytes, np.uint8)
        self.stored.read_into(data, first * row_bytes)
        return widen(data, self._encoding).reshape(-1, *self.shape[1:])

    @property
    def _encoding(self) -> Encoding:
        if self.stored.dtype not in _ENCODINGS:
            raise LaminaError(f"Lamina cannot read weights of type {self.stored.dtype}. Choose another copy.")
        return _ENCODINGS[self.stored.dtype]


def read_checkpoint(folder: Path, files: Sequence[str]) -> dict[str, SourceTensor]:
    stored: dict[str, StoredTensor] = {}
    for file in files:
        for name, tensor in list_tensors(folder / file, FRESH_COPY).items():
            stored.update(_unstacked(name.replace(_TEXT_PART, ""), tensor))
    return {name: FloatTensor(tensor) for name, tensor in stored.items()}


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
