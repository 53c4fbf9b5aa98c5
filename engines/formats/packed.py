"""Moves numbers into and out of the layout that `encodings` describes."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from engines.formats.encodings import (
    BLOCK_ROWS,
    GROUP_COLUMNS,
    PANEL_ROWS,
    STEP_COLUMNS,
    STEPS,
    Encoding,
)

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class PackedMatrix:
    encoding: Encoding
    rows: int
    columns: int
    data: Bytes  # [blocks, groups, group_bytes]

    def unpack(self, rows: NDArray[np.int64] | None = None) -> Floats:
        """The chosen rows, by default all, as [len(rows), columns]."""
        block, lane = np.divmod(np.arange(self.rows) if rows is None else rows, BLOCK_ROWS)
        read = self._read_integers if self.encoding.is_integer else self._read_floats
        return read(block, lane).reshape(len(block), -1)[:, : self.columns]

    def _read_floats(self, block: NDArray[np.int64], lane: NDArray[np.int64]) -> Floats:
        stored = self.data.view(f"uint{self.encoding.bits}").reshape(len(self.data), -1, BLOCK_ROWS)
        return widen(np.ascontiguousarray(stored[block, :, lane]).view(np.uint8), self.encoding)

    def _read_integers(self, block: NDArray[np.int64], lane: NDArray[np.int64]) -> Floats:
        encoding = self.encoding
        # A word holds one row's 4 bytes of a line, so all 4 columns of a step are extracted at once.
        words = self.data[..., : encoding.code_bytes].view(np.uint32)
        lines = words.reshape(*words.shape[:2], encoding.bits, BLOCK_ROWS)[block, :, :, lane]
        codes = np.zeros((*lines.shape[:2], STEPS), np.uint32)
        for line, shift, mask, place in _planes(encoding):
            codes |= (lines.take(line, axis=-1) >> shift & mask) << place
        scales = self.data[..., encoding.code_bytes :].view(np.float16)[block, :, lane].astype(np.float32)
        weights: Floats = (codes.view(np.uint8) - np.float32(encoding.zero)) * scales[..., None]
        return weights


@cache
def _planes(encoding: Encoding) -> NDArray[np.uint32]:
    """[planes, line and shift and mask and place, steps], the mask covering all 4 bytes of a word."""
    fields = [
        [
            (field.line, field.shift, 0x01010101 * ((1 << field.width) - 1), field.place)
            for field in encoding.fields(step)
        ]
        for step in range(STEPS)
    ]
    return np.array(fields, np.uint32).transpose(1, 2, 0)


def widen(data: Bytes, encoding: Encoding) -> Floats:
    """The bytes of floats in any encoding, as float32."""
    if encoding.name == "bfloat16":
        return np.left_shift(data.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return data.view(encoding.name).astype(np.float32)


def pad(weights: Floats) -> Floats:
    """Extend with zeros to whole panels and groups."""
    rows, columns = weights.shape
    return np.pad(weights, ((0, -rows % PANEL_ROWS), (0, -columns % GROUP_COLUMNS)))


def pack_floats(weights: Floats, encoding: Encoding) -> Bytes:
    """Lossless for padded `weights` [rows, columns] that came from a file of this encoding."""
    if encoding.name == "bfloat16":
        stored = (weights.view(np.uint32) >> 16).astype(np.uint16)
    else:
        stored = weights.astype(encoding.name)
    interleaved = stored.reshape(-1, BLOCK_ROWS, weights.shape[1]).transpose(0, 2, 1)
    return np.ascontiguousarray(interleaved).view(np.uint8).reshape(encoding.packed_shape(*weights.shape))


def pack_integers(codes: Bytes, scales: NDArray[np.float16], encoding: Encoding) -> Bytes:
    """Interleave padded `codes` [rows, columns] with their `scales` [rows, groups]."""
    blocks, groups, _ = encoding.packed_shape(*codes.shape)
    steps = codes.view(np.uint32).reshape(blocks, BLOCK_ROWS, groups, GROUP_COLUMNS // STEP_COLUMNS)
    steps = steps.transpose(0, 2, 3, 1)
    lines = np.zeros((blocks, groups, encoding.bits, BLOCK_ROWS), np.uint32)
    for plane in _planes(encoding):
        for step, (line, shift, mask, place) in enumerate(plane.T):
            lines[:, :, line] |= (steps[:, :, step] >> place & mask) << shift
    interleaved_scales = np.ascontiguousarray(scales.reshape(blocks, BLOCK_ROWS, groups).transpose(0, 2, 1))
    return np.concatenate([lines.reshape(blocks, groups, -1).view(np.uint8), interleaved_scales.view(np.uint8)], 2)
