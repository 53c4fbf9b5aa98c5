"""Parses and checks GGUF headers. The gguf package needs NumPy and the whole file, and trusts what it reads."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from engines.errors import LaminaError
from engines.formats.encodings import round_up
from engines.formats.gguf.kinds import KINDS, Kind
from engines.formats.source import FRESH_COPY
from engines.models.config import Unsupported

_VERSIONS = (2, 3)
_FIRST_READ_BYTES = 64 << 10
_LARGEST_BYTES = 128 << 20  # the largest vocabularies take about 16 MB
_MOST_VALUES = 4_000_000  # in all lists together; those vocabularies have about 1.3 million
_MOST_ENTRIES = 100_000  # of metadata, and of tensors
_MOST_AXES = 4
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_TEXT, _LIST = 8, 9

Value = TypeVar("Value")


@dataclass(frozen=True)
class File:
    """On this computer or elsewhere."""

    name: str
    size: int
    read: Callable[[int, int], bytes]  # from one offset to another


@dataclass(frozen=True)
class Stored:
    file: str
    kind: Kind
    shape: tuple[int, ...]  # in PyTorch's order
    start: int  # bytes into the file

    @property
    def row_bytes(self) -> int:
        return self.shape[-1] // self.kind.block_weights * self.kind.block_bytes

    @property
    def size(self) -> int:
        return math.prod(self.shape[:-1]) * self.row_bytes


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    tensors: dict[str, Stored]

    @property
    def is_quantised(self) -> bool:
        return any(stored.kind.is_quantised for stored in self.tensors.values())

    def get(self, key: str, default: Value) -> Value:
        """The value must be of the default's type."""
        value = self.metadata.get(key, default)
        if type(value) is not type(default) or (isinstance(value, float) and not math.isfinite(value)):
            raise invalid(key)
        return value

    def items(self, key: str, *types: type) -> list[Any]:
        """A list, which is empty if the key is absent."""
        values = self.get(key, list[Any]())
        if values and type(values[0]) not in types:
            raise invalid(key)
        return values


def invalid(key: str) -> LaminaError:
    return LaminaError(f"The model's GGUF file is damaged: {key} is missing or not valid. {FRESH_COPY}")


def read_range(path: Path, start: int, end: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(end - start)


def local_header(folder: Path, names: Sequence[str]) -> Header:
    return read_header([File(n, (folder / n).stat().st_size, partial(read_range, folder / n)) for n in names])


def read_header(parts: Sequence[File]) -> Header:
    """Of a model in one or more files. The first holds the metadata."""
    headers = [_Parser(part).parse() for part in parts]
    whole = Header(headers[0].metadata, {name: stored for part in headers for name, stored in part.tensors.items()})
    if whole.get("split.count", 1) > len(parts):
        raise LaminaError(f"{parts[0].name} is only one part of a model. Keep all parts together, under their names.")
    counts = {len(whole.tensors), sum(len(part.tensors) for part in headers)}
    if counts != {whole.get("split.tensors.count", len(whole.tensors))}:
        raise LaminaError(f"The parts of {parts[0].name} do not belong together. {FRESH_COPY}")
    return whole


class _Parser:
    def __init__(self, file: File) -> None:
        self._file = file
        self._data = b""
        self._position = 0
        self._values_left = _MOST_VALUES

    def parse(self) -> Header:
        if self._file.size < 4 or self._take(4) != b"GGUF":
            raise LaminaError(f"{self._file.name} is not a GGUF file. Choose a model's weights, or its folder.")
        if (version := self._number("I")) not in _VERSIONS:
            raise Unsupported(f"its file is of GGUF version {version}, and Lamina reads little-endian versions 2 and 3")
        tensor_count, key_count = self._number("Q"), self._number("Q")
        self._require(max(tensor_count, key_count) <= _MOST_ENTRIES, f"it claims more than {_MOST_ENTRIES:,} entries")
        metadata = {self._text(): self._value() for _ in range(key_count)}
        header = Header(metadata, {self._text(): self._tensor() for _ in range(tensor_count)})
        self._require((len(header.tensors), len(metadata)) == (tensor_count, key_count), "it lists a name twice")
        return Header(metadata, self._placed(header.tensors, header.get("general.alignment", 32)))

    def _placed(self, tensors: dict[str, Stored], alignment: int) -> dict[str, Stored]:
        """The file counts offsets from the end of the header."""
        self._require(alignment > 0 and alignment.bit_count() == 1, "its alignment is not a power of two")
        base = round_up(self._position, alignment)
        spans = sorted((stored.start, stored.start + stored.size) for stored in tensors.values())
        self._require(all(start % alignment == 0 for start, _ in spans), "a tensor is misaligned")
        self._require(all(base + end <= self._file.size for _, end in spans), "it is cut short")
        self._require(all(end <= start for (_, end), (start, _) in pairwise(spans)), "its tensors overlap")
        return {name: replace(stored, start=base + stored.start) for name, stored in tensors.items()}

    def _tensor(self) -> Stored:
        axes = self._number("I")
        self._require(0 < axes <= _MOST_AXES, f"a tensor has {axes} axes")
        shape, code, start = tuple(self._numbers("Q", axes)[::-1]), self._number("I"), self._number("Q")
        if code not in KINDS:
            raise Unsupported(f"it has weights of the GGUF type number {code}")
        self._require(all(shape) and shape[-1] % KINDS[code].block_weights == 0, "a tensor has an impossible shape")
        return Stored(self._file.name, KINDS[code], shape, start)

    def _value(self) -> Any:
        code = self._number("I")
        if code != _LIST:
            return self._values(code, 1)[0]
        return self._values(self._number("I"), self._number("Q"))

    def _values(self, code: int, count: int) -> list[Any]:
        self._require(code == _TEXT or code in _NUMBERS, "its metadata has nested lists or values of no known type")
        self._values_left -= count
        self._require(self._values_left >= 0, f"it claims more than {_MOST_VALUES:,} values")
        return [self._text() for _ in range(count)] if code == _TEXT else self._numbers(_NUMBERS[code], count)

    def _text(self) -> str:
        return self._take(int.from_bytes(self._take(8), "little")).decode(errors="replace")

    def _number(self, letter: str) -> int:
        return int(self._numbers(letter, 1)[0])

    def _numbers(self, letter: str, count: int) -> list[Any]:
        layout = struct.Struct(f"<{count}{letter}")
        return list(layout.unpack(self._take(layout.size)))

    def _take(self, size: int) -> bytes:
        start, end = self._position, self._position + size
        if end > len(self._data):
            self._require(end <= _LARGEST_BYTES, f"it claims a header of over {_LARGEST_BYTES >> 20} MB")
            self._require(end <= self._file.size, "it is cut short")
            wanted = min(max(end, 4 * len(self._data), _FIRST_READ_BYTES), self._file.size, _LARGEST_BYTES)
            self._data += self._file.read(len(self._data), wanted)
            self._require(end <= len(self._data), "it is cut short")
        self._position = end
        return self._data[start:end]

    def _require(self, condition: bool, fault: str) -> None:
        if not condition:
            raise LaminaError(f"{self._file.name} is damaged: {fault}. {FRESH_COPY}")
