"""What GPTQ, AWQ and EXL2 have in common: a matrix is several arrays, and its inputs share scales in groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.errors import LaminaError
from engines.formats.codes import PADDING, Bytes, Codes, Order
from engines.formats.encodings import GROUP_COLUMNS, SPANS, Encoding, Layout, Offsets, Range, integers
from engines.formats.packed import split_bits
from engines.formats.readers.arrays import Array
from engines.formats.source import FRESH_COPY

Indices = NDArray[np.int64]
Words = NDArray[np.uint32]
Halves = NDArray[np.float16]
ReadCodes = Callable[[int, int], Bytes]  # from a first and a last row to [rows, the file's columns]


@dataclass(frozen=True)
class Module:
    """Checked access to the arrays of one quantised matrix. None in a shape stands for any size but 0."""

    name: str
    arrays: Mapping[str, Array]  # of the whole checkpoint

    def has(self, part: str) -> bool:
        return f"{self.name}.{part}" in self.arrays

    def words(self, part: str, *shape: int | None) -> Words:
        return self._array(part, shape, ("I32",)).raw()

    def indices(self, part: str, *shape: int | None) -> Indices:
        """Read as unsigned, except for 64-bit ones."""
        return self._array(part, shape, ("I16", "I32", "I64")).raw().astype(np.int64)

    def halves(self, part: str, *shape: int | None) -> Halves:
        array = self._array(part, shape, ("F16", "BF16", "F32"))
        if array.dtype == "F16":
            return array.raw().view(np.float16)
        return rounded(array.read(0, array.shape[0]))

    def damaged(self, part: str, fault: str) -> LaminaError:
        return LaminaError(f"The model's weights are damaged: {self.name}.{part} {fault}. {FRESH_COPY}")

    def _array(self, part: str, shape: tuple[int | None, ...], dtypes: tuple[str, ...]) -> Array:
        if not self.has(part):
            raise self.damaged(part, "is missing")
        array = self.arrays[f"{self.name}.{part}"]
        if array.dtype not in dtypes:
            raise self.damaged(part, f"has the type {array.dtype}")
        sizes = zip(array.shape, shape, strict=False)
        if len(array.shape) != len(shape) or not all(size and wanted in (None, size) for size, wanted in sizes):
            raise self.damaged(part, f"has the shape {list(array.shape)}, which does not fit the rest")
        return array


def rounded(numbers: NDArray[np.float32]) -> Halves:
    """What overflows is refused when it is read."""
    with np.errstate(over="ignore"):
        return numbers.astype(np.float16)


def word_count(codes: int, bits: int) -> int:
    return -(-codes * bits // 32)


def down_columns(words: Words, bits: int) -> ReadCodes:
    """For `words` [words, rows], in which each row's codes are one bit string."""

    def read(first: int, last: int) -> Bytes:
        strings = words[:, first:last].T
        if 8 % bits:
            return split_bits(strings, bits)
        octets = np.ascontiguousarray(strings).view(np.uint8)  # three times as fast as cutting words
        fields = [octets >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
        return np.stack(fields, axis=-1, dtype=np.uint8).reshape(len(octets), -1)

    return read


@dataclass(frozen=True)
class Arrangement:
    """Columns sorted by group, with each group padded to whole spans."""

    span: int
    places: Indices  # [stored columns]: where each is among the file's columns
    order: Order | None
    groups: Indices  # [spans]


def arrange(groups: Indices, inputs: Indices, input_count: int) -> Arrangement:
    """`groups` and `inputs` give, for each of the file's columns, its group and the input that it meets."""
    sizes = np.bincount(groups)
    padded = sizes + -sizes % GROUP_COLUMNS
    span = next(span for span in SPANS if not (padded % span).any())
    by_group = np.argsort(groups, kind="stable")
    padding = padded - sizes
    slots = np.arange(len(groups)) + np.repeat(padding.cumsum() - padding, sizes)
    places, order = np.zeros(padded.sum(), np.int64), np.full(padded.sum(), PADDING, np.int32)
    places[slots], order[slots] = by_group, inputs[by_group]
    in_turn = np.array_equal(order, np.arange(input_count))
    return Arrangement(span, places, None if in_turn else order, np.repeat(np.arange(len(sizes)), padded // span))


@dataclass(frozen=True)
class GroupedRange:
    bits: int
    arrangement: Arrangement
    codes: ReadCodes
    scales: Halves  # [groups, rows]
    kind: Offsets = Offsets.NONE
    offsets: NDArray[Any] | None = None  # [groups, rows]

    @property
    def encoding(self) -> Encoding:
        return integers(self.bits, self.arrangement.span, self.kind)

    def read(self, first: int, last: int) -> Codes:
        groups = self.arrangement.groups
        return Codes(
            self.encoding,
            self.codes(first, last).take(self.arrangement.places, axis=1),
            self.scales[groups, first:last].T,
            None if self.offsets is None else self.offsets[groups, first:last].T,
            order=self.arrangement.order,
        )


@dataclass(frozen=True)
class GroupedMatrix:
    shape: tuple[int, int]
    ranges: tuple[GroupedRange, ...]
    row_multiple: int = 1


@dataclass(frozen=True)
class QuantisedTensor:
    """A `SourceTensor` that holds nothing itself, so that a model's many matrices take no memory."""

    open: Callable[[], GroupedMatrix]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.open().shape

    @property
    def row_multiple(self) -> int:
        return self.open().row_multiple

    @property
    def layout(self) -> Layout:
        ranges = self.open().ranges
        return tuple(Range(r.encoding, len(r.arrangement.places), r.arrangement.order is not None) for r in ranges)

    def read(self, first: int, last: int) -> list[Codes]:
        return [each.read(first, last) for each in self.open().ranges]
