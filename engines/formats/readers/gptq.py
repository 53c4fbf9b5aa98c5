"""GPTQ, and AWQ, which stores the same arrays under the same names but packs them differently."""

import numpy as np

from engines.formats.codes import Bytes
from engines.formats.encodings import Offsets
from engines.formats.packed import split_bits
from engines.formats.readers.grouped import (
    GroupedMatrix,
    GroupedRange,
    Halves,
    Indices,
    Module,
    ReadCodes,
    Words,
    arrange,
    down_columns,
    word_count,
)
from engines.formats.readers.settings import GPTQ_WIDTHS, Settings, Version

_AWQ_SHIFTS = np.array([0, 16, 4, 20, 8, 24, 12, 28], np.uint32)  # in a word, of each of its 8 rows
_EARLY_SUBTRAHENDS = np.array([0x24924924, 0x92492492, 0x49249249], np.uint32)  # of each three words
_TELLING_ZEROS = 32  # so many equal zeros are no accident


def open_gptq_or_awq(module: Module, settings: Settings) -> GroupedMatrix:
    words = module.words("qweight", None, None)
    if module.has("zeros") and not module.has("qzeros"):
        return _open_oldest(module, words)
    scales = module.halves("scales", None, None)
    if scales.shape[1] == 8 * words.shape[1]:
        return _open_awq(module, settings, words, scales)
    return _open_gptq(module, settings, words)


def _open_gptq(module: Module, settings: Settings, words: Words) -> GroupedMatrix:
    rows = words.shape[1]
    scales = module.halves("scales", None, rows)
    zero_words = module.words("qzeros", len(scales), None)
    groups = module.indices("g_idx", None) if module.has("g_idx") else None
    widths = [bits for bits in GPTQ_WIDTHS if word_count(rows, bits) == zero_words.shape[1]]
    if groups is not None:
        widths = [bits for bits in widths if word_count(len(groups), bits) == len(words)]
    if len(widths) != 1:
        raise module.damaged("qweight", "does not fit its qzeros and g_idx at 2, 3, 4 or 8 bits")
    (bits,) = widths
    if groups is None or not groups.any():
        if settings.scattered_groups and len(scales) > 1:
            raise module.damaged("g_idx", "is missing")
        groups = _groups_in_turn(module, settings, 32 * len(words) // bits if groups is None else len(groups), scales)
    if not 0 <= groups.min() <= groups.max() < len(scales):
        raise module.damaged("g_idx", "names a group that has no scales")
    zeros = _gptq_zeros(zero_words, bits, settings.version)[:, :rows]
    if settings.symmetric and zeros.size >= _TELLING_ZEROS:  # such zeros show their version, stated or not
        readings = (_gptq_zeros(zero_words, bits, version)[:, :rows] for version in Version)
        zeros = next((each for each in readings if _are_central(each, bits)), zeros)
    return _matrix(bits, groups, down_columns(words, bits), scales, zeros)


def _are_central(zeros: Bytes, bits: int) -> bool:
    return bool((zeros == 1 << (bits - 1)).all())


def _gptq_zeros(words: Words, bits: int, version: Version) -> Bytes:
    if version is Version.TWO:
        return split_bits(words, bits)
    if bits == 3 and version is Version.EARLY_ONE:
        return split_bits(words + np.resize(_EARLY_SUBTRAHENDS, words.shape[1]), bits)
    if bits == 3:
        return ((split_bits(words, bits) + 1) & 7).astype(np.uint8)
    # The ones were taken from whole words, so a zero of 0 has borrowed from its neighbour.
    return split_bits(words + np.uint32(0xFFFFFFFF // ((1 << bits) - 1)), bits)


def _open_awq(module: Module, settings: Settings, words: Words, scales: Halves) -> GroupedMatrix:
    zero_words = module.words("qzeros", len(scales), words.shape[1])
    zeros = _awq_rows(zero_words, 0, scales.shape[1]).T
    groups = _groups_in_turn(module, settings, len(words), scales)
    return _matrix(4, groups, lambda first, last: _awq_rows(words, first, last), scales, zeros)


def _awq_rows(words: Words, first: int, last: int) -> Bytes:
    """From [columns, rows / 8] to [last - first, columns]."""
    lines = np.ascontiguousarray(words[:, first // 8 : word_count(last, 4)].T)
    codes: Bytes = (lines[:, None] >> _AWQ_SHIFTS[:, None]).astype(np.uint8) & np.uint8(15)
    return codes.reshape(-1, len(words))[first % 8 :][: last - first]


def _open_oldest(module: Module, words: Words) -> GroupedMatrix:
    """One scale and one float to subtract for each row. Only the model's width can tell the bits."""
    rows = words.shape[1]
    scales, zeros = module.halves("scales", rows, 1).T, module.halves("zeros", rows, 1).T
    query = Module("model.layers.0.self_attn.q_proj", module.arrays).words("qweight", None, None)
    width = len(Module("model.norm", module.arrays).halves("weight", None))
    bits = 32 * len(query) // width
    if bits not in GPTQ_WIDTHS:
        raise module.damaged("qweight", "does not fit the model's width at 2, 3, 4 or 8 bits")
    columns = 32 * len(words) // bits
    arrangement = arrange(np.zeros(columns, np.int64), np.arange(columns), columns)
    only = GroupedRange(bits, arrangement, down_columns(words, bits), scales, Offsets.MINIMUMS, -zeros)
    return GroupedMatrix((rows, columns), (only,))


def _groups_in_turn(module: Module, settings: Settings, columns: int, scales: Halves) -> Indices:
    """The last group may be short, so the number of groups does not always tell their size."""
    count = len(scales)
    least = -(-columns // count)

    def fitting(*sizes: int) -> set[int]:
        return {min(size, columns) for size in sizes if size > 0 and -(-columns // size) == count}

    even = least * (columns % count == 0)
    usual = fitting(1 << (least - 1).bit_length(), even * (even % 16 == 0))
    sizes = fitting(settings.group_size) or usual or fitting(even)
    if len(sizes) != 1:
        raise module.damaged("scales", "has groups whose size the model does not state")
    return np.arange(columns) // sizes.pop()


def _matrix(bits: int, groups: Indices, codes: ReadCodes, scales: Halves, zeros: Bytes) -> GroupedMatrix:
    columns = len(groups)
    arrangement = arrange(groups, np.arange(columns), columns)
    if _are_central(zeros, bits):
        only = GroupedRange(bits, arrangement, codes, scales)
    else:
        only = GroupedRange(bits, arrangement, codes, scales, Offsets.ZEROS, zeros)
    return GroupedMatrix((scales.shape[1], columns), (only,))
