"""Integer weights as plain arrays, a row at a time: what readers and the quantiser hand over for packing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.formats.encodings import Encoding, Offsets

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Order = NDArray[np.int32]  # [stored columns]: the input that each meets, or PADDING
PADDING = -1  # such a column meets a zero, so its weights do not matter

_BY_ROW = ("codes", "scales", "offsets", "sub_scales")


@dataclass(frozen=True, eq=False)
class Codes:
    """Some rows of one range of columns."""

    encoding: Encoding
    codes: Bytes  # [rows, stored columns]
    scales: NDArray[np.float16]  # [rows, spans]
    offsets: NDArray[Any] | None = None  # [rows, spans]: uint8 zeros or float16 minimums, as the encoding says
    sub_scales: Bytes | None = None  # [rows, spans, count]: each span's sub-scales and then its sub-minimums
    order: Order | None = None

    def weights(self) -> Floats:
        """[rows, stored columns]"""
        encoding, sub = self.encoding, self.encoding.sub_scales
        scales = self.scales.astype(np.float32)[..., None]
        offsets = np.array([encoding.zero] if self.offsets is None else self.offsets[..., None], np.float32)
        if sub and self.sub_scales is not None:
            parts = encoding.span // sub.columns
            scales = scales * (self.sub_scales[..., :parts] - np.float32(sub.zero))
            offsets = offsets * self.sub_scales[..., parts:] if encoding.offsets else offsets
        codes = self.codes.reshape(*scales.shape, -1)
        if encoding.table:
            weights = np.array(encoding.table, np.float32)[codes] * scales[..., None]
        elif encoding.offsets is Offsets.MINIMUMS:
            weights = codes * scales[..., None] + offsets[..., None]
        else:
            weights = (codes - offsets[..., None]) * scales[..., None]
        result: Floats = weights.reshape(self.codes.shape)
        return result

    def map_rows(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Codes":
        """Applies `change` to each array whose first axis is the rows."""
        arrays: dict[str, Any] = {name: change(a) for name in _BY_ROW if (a := getattr(self, name)) is not None}
        return replace(self, **arrays)


def stack(pieces: Sequence[Codes]) -> Codes:
    """The rows of all pieces, one below the other."""
    names = [name for name in _BY_ROW if getattr(pieces[0], name) is not None]
    arrays: dict[str, Any] = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names}
    return replace(pieces[0], **arrays)
