"""Reads parts of a safetensors file into memory that the caller provides, which the library cannot do."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from engines.formats.packed import Bytes
from engines.formats.records import Damaged


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    dtype: str  # such as BF16
    shape: tuple[int, ...]
    start: int  # bytes into the file
    size: int  # bytes
    remedy: str

    def read_into(self, data: Bytes, offset: int = 0) -> None:
        with self.path.open("rb") as file:
            file.seek(self.start + offset)
            if file.readinto(data.data) != len(data):
                raise Damaged(self.path, self.remedy)

    def mapped(self) -> Bytes:
        """Takes memory only for the pages that are touched, and only while the result is held."""
        try:
            return np.asarray(np.memmap(self.path, np.uint8, "r", self.start, self.size) if self.size else (), np.uint8)
        except ValueError as error:
            raise Damaged(self.path, self.remedy) from error


def list_tensors(path: Path, remedy: str) -> dict[str, StoredTensor]:
    """`remedy` is what the user is told if the file is damaged."""
    with path.open("rb") as file:
        try:
            with safe_open(path, "numpy"):  # checks the header against itself and the length of the file
                header_bytes = int.from_bytes(file.read(8), "little")
        except SafetensorError as error:
            raise Damaged(path, remedy) from error
        header = json.loads(file.read(header_bytes))
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        start = 8 + header_bytes + begin
        tensors[name] = StoredTensor(path, entry["dtype"], tuple(entry["shape"]), start, end - begin, remedy)
    return tensors
