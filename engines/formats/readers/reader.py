"""From the tensors that a source holds to those that a recipe asks for, in blocks of rows."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from engines.errors import LaminaError
from engines.formats.codes import Codes, Floats, stack
from engines.formats.encodings import Layout, round_up
from engines.formats.source import FRESH_COPY, MissingWeight, UnreadWeight
from engines.layers.parts import Tensor

_DERIVED = ".rotary_emb.inv_freq"  # old checkpoints store it; it follows from the config


class SourceTensor(Protocol):
    """One of a source's tensors, with the shape and the meaning that it has in an unquantised Hugging Face model."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def layout(self) -> Layout:
        """How a matrix is kept as it is. Raises LaminaError if it cannot be read."""

    def read(self, first: int, last: int) -> Floats | Sequence[Codes]:
        """These places along the first axis. Called from several threads at once.

        A quantised matrix gives the codes of each range, or else floats that are then rounded to its layout.
        """


@runtime_checkable
class Padded(Protocol):
    """A matrix whose file does not tell how many of its last rows are padding."""

    @property
    def row_multiple(self) -> int: ...


@dataclass(frozen=True)
class Reader:
    tensors: Mapping[str, SourceTensor]

    def require_no_others(self, expected: Iterable[Tensor], unused: Collection[str] = ()) -> None:
        """A layer's weight that the recipe does not read would make the model answer wrongly, and without a sign."""
        used = {self._holder(tensor).name for tensor in expected}
        for name in sorted(self.tensors.keys() - used - set(unused)):
            if name.endswith(".bias") and f"{name.removesuffix('bias')}weight" in used:
                matters = not _is_zero(self.tensors[name])  # old GPTQ tools give every projection a bias
            else:
                matters = name.startswith("model.layers.") and not name.endswith(_DERIVED)
            if matters:
                raise UnreadWeight(name)

    def holds(self, tensor: Tensor) -> bool:
        return self._holder(tensor).name in self.tensors

    def layout(self, tensor: Tensor) -> Layout:
        """Also checks that the tensor is there, in the shape that the recipe expects."""
        holder = self._holder(tensor)
        stored = self.tensors.get(holder.name)
        if stored is None:
            raise MissingWeight(holder.name)
        layout = stored.layout
        padded = (
            round_up(holder.shape[0], stored.row_multiple if isinstance(stored, Padded) else 1),
            *holder.shape[1:],
        )
        if stored.shape not in (holder.shape, padded):
            raise LaminaError(
                f"The model's weights do not match its config: {holder.name} has the shape "
                f"{list(stored.shape)} instead of {list(holder.shape)}. {FRESH_COPY}"
            )
        return layout if tensor.is_matrix else ()

    def read(self, tensor: Tensor, first: int, last: int) -> Floats | list[Codes]:
        """Rows `first` to `last` of a matrix."""
        stored = self.tensors[self._holder(tensor).name]
        pieces = [stored.read(*run) for run in self._runs(tensor, first, last)]
        if floats := [piece for piece in pieces if isinstance(piece, np.ndarray)]:
            values = floats[0] if len(floats) == 1 else np.concatenate(floats)
            _require_finite(tensor, values)
            return values
        ranges = [stack(runs) for runs in zip(*pieces, strict=True)]
        _require_finite(tensor, *(a for codes in ranges for a in (codes.scales, codes.offsets) if a is not None))
        return ranges

    def floats(self, tensor: Tensor, first: int, last: int) -> Floats:
        """Of a quantised matrix, in its stored columns."""
        rows = self.read(tensor, first, last)
        return rows if isinstance(rows, np.ndarray) else np.hstack([codes.weights() for codes in rows])

    def vector(self, tensor: Tensor) -> Floats:
        values = self.read(tensor, 0, math.prod((tensor.source_shape or tensor.shape)[:1]))
        if not isinstance(values, np.ndarray):
            raise LaminaError(
                f"Lamina cannot read {tensor.name} in a quantised form. Choose another copy of the model."
            )
        return values.reshape(-1) + np.float32(tensor.offset)

    def _is_fused(self, tensor: Tensor) -> bool:
        """Some converters split what the family's own files hold in one matrix."""
        return bool(tensor.fused) and (_fused_name(tensor) in self.tensors or tensor.name not in self.tensors)

    def _holder(self, tensor: Tensor) -> Tensor:
        """The source's tensor that this one is all or a part of."""
        if tensor.fused and self._is_fused(tensor):
            return Tensor(_fused_name(tensor), (tensor.fused.rows, *tensor.shape[1:]))
        return Tensor(tensor.name, tensor.source_shape or tensor.shape)

    def _runs(self, tensor: Tensor, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Where the rows lie in their holder."""
        if not (tensor.fused and self._is_fused(tensor)):
            yield first, last
            return
        place = tensor.fused
        for run in range(first // place.run, -(-last // place.run)):
            shift = place.first_row + run * (place.period - place.run)
            yield max(first, run * place.run) + shift, min(last, (run + 1) * place.run) + shift


def _fused_name(tensor: Tensor) -> str:
    assert tensor.fused
    return f"{tensor.fused.module}.{tensor.name.rpartition('.')[2]}"


def _is_zero(vector: SourceTensor) -> bool:
    values = vector.read(0, vector.shape[0]) if len(vector.shape) == 1 else None
    return isinstance(values, np.ndarray) and not values.any()


def _require_finite(tensor: Tensor, *arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise LaminaError(f"The model's weights are damaged: {tensor.name} holds invalid numbers. {FRESH_COPY}")
