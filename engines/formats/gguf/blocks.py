"""Takes GGUF's quantised blocks apart into codes and scales, changing no number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.formats.codes import Bytes, Codes
from engines.formats.encodings import ENCODINGS
from engines.formats.gguf.kinds import Kind

Halves = NDArray[np.float16]

_SIGN = np.uint8(128)  # flipping it adds 128 to a signed byte


@dataclass(frozen=True)
class _Parts:
    """Of [blocks, bytes]. Each array's first axis is the blocks."""

    codes: Bytes
    scales: Halves
    minimums: Halves | None = None
    sub_scales: Bytes | None = None


def _half(blocks: Bytes, at: int) -> Halves:
    return np.ascontiguousarray(blocks[:, at : at + 2]).view(np.float16)


def _fields(data: Bytes, width: int, run: int) -> Bytes:
    """In each run of bytes, the lowest `width` bits of all bytes come first, then the next bits, and so on."""
    runs = data.reshape(len(data), -1, 1, run)
    fields: Bytes = runs >> np.arange(0, 8, width, dtype=np.uint8)[:, None] & np.uint8((1 << width) - 1)
    return fields.reshape(len(data), -1)


def _joined(low: Bytes, high: Bytes, place: int = 4) -> Bytes:
    return low | high << np.uint8(place)


def _five_bits(data: Bytes) -> Bytes:
    return _joined(_fields(data[:, 4:], 4, 16), np.unpackbits(data[:, :4], axis=1, bitorder="little"))


def _q2_k(blocks: Bytes) -> _Parts:
    return _Parts(
        _fields(blocks[:, 16:80], 2, 32), _half(blocks, 80), -_half(blocks, 82), _fields(blocks[:, :16], 4, 16)
    )


def _q3_k(blocks: Bytes) -> _Parts:
    codes = _joined(_fields(blocks[:, 32:96], 2, 32), _fields(blocks[:, :32], 1, 32), 2)
    sub_scales = _joined(_fields(blocks[:, 96:104], 4, 8), _fields(blocks[:, 104:108], 2, 4))
    return _Parts(codes, _half(blocks, 108), sub_scales=sub_scales)


def _with_six_bit_scales(blocks: Bytes, codes: Bytes) -> _Parts:
    """The first 4 sub-scales and sub-minimums have a byte each, whose top bits belong to the other 4."""
    early, late = blocks[:, 4:12], _fields(blocks[:, 12:16], 4, 4)
    halves = [half.reshape(-1, 2, 4) for half in (early & 63, late | early >> 6 << 4)]
    return _Parts(codes, _half(blocks, 0), -_half(blocks, 2), np.concatenate(halves, axis=2))


def _q5_k(blocks: Bytes) -> _Parts:
    return _with_six_bit_scales(blocks, _joined(_fields(blocks[:, 48:], 4, 32), _fields(blocks[:, 16:48], 1, 32)))


def _q6_k(blocks: Bytes) -> _Parts:
    codes = _joined(_fields(blocks[:, :128], 4, 64), _fields(blocks[:, 128:192], 2, 32))
    return _Parts(codes, _half(blocks, 208), sub_scales=blocks[:, 192:208] ^ _SIGN)


def _iq4_xs(blocks: Bytes) -> _Parts:
    sub_scales = _joined(_fields(blocks[:, 4:8], 4, 1), _fields(blocks[:, 2:4], 2, 1))
    return _Parts(_fields(blocks[:, 8:], 4, 16), _half(blocks, 0), sub_scales=sub_scales)


def _four_bits(blocks: Bytes) -> _Parts:
    return _Parts(_fields(blocks[:, 2:], 4, 16), _half(blocks, 0))


_SPLITTERS: dict[str, Callable[[Bytes], _Parts]] = {
    "Q4_0": _four_bits,
    "Q4_1": lambda blocks: _Parts(_fields(blocks[:, 4:], 4, 16), _half(blocks, 0), _half(blocks, 2)),
    "Q5_0": lambda blocks: _Parts(_five_bits(blocks[:, 2:]), _half(blocks, 0)),
    "Q5_1": lambda blocks: _Parts(_five_bits(blocks[:, 4:]), _half(blocks, 0), _half(blocks, 2)),
    "Q8_0": lambda blocks: _Parts(blocks[:, 2:] ^ _SIGN, _half(blocks, 0)),
    "Q2_K": _q2_k,
    "Q3_K": _q3_k,
    "Q4_K": lambda blocks: _with_six_bit_scales(blocks, _fields(blocks[:, 16:], 4, 32)),
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
    "IQ4_NL": _four_bits,
    "IQ4_XS": _iq4_xs,
}


def split_blocks(rows: Bytes, kind: Kind) -> Codes:
    """`rows` is [rows, bytes]."""
    parts = _SPLITTERS[kind.name](rows.reshape(-1, kind.block_bytes))

    def by_row(array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(len(rows), -1)

    scales = by_row(parts.scales)
    return Codes(
        ENCODINGS[kind.encoding],
        by_row(parts.codes),
        scales,
        None if parts.minimums is None else by_row(parts.minimums),
        None if parts.sub_scales is None else parts.sub_scales.reshape(*scales.shape, -1),
    )
