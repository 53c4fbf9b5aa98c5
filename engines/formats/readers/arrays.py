"""The arrays in a checkpoint's files, left on the disk until they are used."""

import pickle
import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from engines.errors import LaminaError
from engines.formats.codes import Floats
from engines.formats.encodings import ENCODINGS, Encoding, Layout, plain
from engines.formats.packed import widen
from engines.formats.records import Damaged
from engines.formats.source import FRESH_COPY
from engines.formats.tensor_file import StoredTensor, list_tensors

_ENCODINGS = {"BF16": ENCODINGS["bfloat16"], "F16": ENCODINGS["float16"], "F32": ENCODINGS["float32"]}
_TYPE_NAMES = {
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.float32: "F32",
    torch.int16: "I16",
    torch.int32: "I32",
    torch.int64: "I64",
}
_SAME_WIDTH = {2: torch.uint16, 4: torch.uint32, 8: torch.uint64}
_WIDTHS = {name: dtype.itemsize for dtype, name in _TYPE_NAMES.items()}


@dataclass(frozen=True)
class Array:
    """Also a `SourceTensor`, if it holds floats."""

    dtype: str  # such as BF16
    shape: tuple[int, ...]
    raw: Callable[[], NDArray[Any]]  # as unsigned integers of the same width, since NumPy has no bfloat16

    @property
    def layout(self) -> Layout:
        return plain(self._encoding, self.shape[-1] if self.shape else 1)

    def read(self, first: int, last: int) -> Floats:
        encoding = self._encoding
        return widen(np.ascontiguousarray(self.raw()[first:last]).view(np.uint8), encoding)

    @property
    def _encoding(self) -> Encoding:
        if self.dtype not in _ENCODINGS:
            raise LaminaError(f"Lamina cannot read weights of type {self.dtype}. Choose another copy.")
        return _ENCODINGS[self.dtype]


def list_arrays(path: Path) -> dict[str, Array]:
    if path.suffix.lower() == ".safetensors":
        tensors = list_tensors(path, FRESH_COPY).items()
        return {name: Array(stored.dtype, stored.shape, partial(_raw_stored, stored)) for name, stored in tensors}
    return {
        name: Array(_TYPE_NAMES.get(tensor.dtype, str(tensor.dtype)), tuple(tensor.shape), partial(_raw_torch, tensor))
        for name, tensor in _load_pickled(path).items()
    }


def _raw_stored(stored: StoredTensor) -> NDArray[Any]:
    return stored.mapped().view(f"u{_WIDTHS[stored.dtype]}").reshape(stored.shape)


def _raw_torch(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.detach().resolve_neg().view(_SAME_WIDTH[tensor.itemsize]).numpy()


def _load_pickled(path: Path) -> dict[str, torch.Tensor]:
    try:
        with warnings.catch_warnings(action="ignore"):
            contents = torch.load(path, "cpu", weights_only=True, mmap=_can_be_mapped(path))
    except pickle.UnpicklingError as error:
        raise LaminaError(
            f"{path} is damaged, or holds more than weights and could run code. Choose a safetensors copy of the model."
        ) from error
    except Exception as error:  # torch raises a dozen kinds
        if isinstance(error, MemoryError) or "allocate memory" in str(error):
            raise LaminaError(
                f"{path} is too large for this computer's memory. Choose a safetensors copy of the model."
            ) from error
        raise Damaged(path, FRESH_COPY) from error
    entries = contents.items() if isinstance(contents, Mapping) else ()
    tensors = {name: value for name, value in entries if isinstance(name, str) and isinstance(value, torch.Tensor)}
    if not tensors or not all(map(_is_stored_in_full, tensors.values())):
        raise LaminaError(f"{path} does not hold a model's weights as a plain list of tensors. Choose another file.")
    return tensors


def _can_be_mapped(path: Path) -> bool:
    """Files from before PyTorch 1.6 are not archives."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return False
        with zipfile.ZipFile(file) as archive:
            # PyTorch never compresses, and would map compressed bytes as if they were the numbers.
            if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                raise zipfile.BadZipFile
    return True


def _is_stored_in_full(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)
    return is_dense and tensor.nbytes <= tensor.untyped_storage().nbytes()
