"""A view of a GGUF tensor with its rows and columns in their original places."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np

from engines.formats.codes import Codes, Floats, Order
from engines.formats.encodings import ENCODINGS, Layout, Range, plain
from engines.formats.gguf.blocks import split_blocks
from engines.formats.gguf.header import Stored, read_range
from engines.formats.packed import widen
from engines.formats.records import Damaged
from engines.formats.source import FRESH_COPY


@dataclass(frozen=True, eq=False)
class GgufTensor:
    folder: Path
    stored: Stored
    shape: tuple[int, ...]
    row_order: Order | None = None  # the stored row for each row
    column_order: Order | None = None  # the column that each stored column is
    restore: Callable[[Floats], Floats] | None = None  # undoes the converter's arithmetic

    @property
    def layout(self) -> Layout:
        encoding = ENCODINGS[self.stored.kind.encoding]
        if self._gives_codes:
            return (Range(encoding, self.shape[-1], ordered=self.column_order is not None),)
        return plain(encoding, self.shape[-1])

    @property
    def _gives_codes(self) -> bool:
        return self.stored.kind.is_quantised and self.stored.kind.kept

    @property
    def _place_bytes(self) -> int:
        """Of one place along the first axis."""
        return self.stored.size // self.shape[0]

    def part(self, first: int, count: int) -> "GgufTensor":
        """These places along the first axis, as they are stored."""
        shape = (count, *self.shape[1:])
        stored = replace(self.stored, shape=shape, start=self.stored.start + first * self._place_bytes)
        return replace(self, stored=stored, shape=shape)

    def reshaped(self, *shape: int) -> "GgufTensor":
        assert math.prod(shape) == math.prod(self.shape)
        return replace(self, shape=shape)

    def read(self, first: int, last: int) -> Floats | list[Codes]:
        rows = np.arange(first, last) if self.row_order is None else self.row_order[first:last]
        low, high, kind = int(rows.min()), int(rows.max()) + 1, self.stored.kind
        path, (start, end) = (
            self.folder / self.stored.file,
            (self.stored.start + n * self._place_bytes for n in (low, high)),
        )
        if len(found := read_range(path, start, end)) < end - start:
            raise Damaged(path, FRESH_COPY)
        data = np.frombuffer(found, np.uint8).reshape(high - low, -1)[rows - low]
        if self._gives_codes:
            return [replace(split_blocks(data, kind), order=self.column_order)]
        with np.errstate(all="ignore"):  # invalid numbers are refused later
            if kind.is_quantised:
                values = gguf.dequantize(data, gguf.GGMLQuantizationType[kind.name])
            else:
                values = widen(data, ENCODINGS[kind.encoding])
            values = self.restore(values) if self.restore else values
        if self.column_order is not None:
            values = values[:, np.argsort(self.column_order)]
        return values.astype(np.float32, copy=False).reshape(-1, *self.shape[1:])
