"""Rounds weights to integer codes, a group of 32 at a time, under a searched scale."""

from dataclasses import replace

import numpy as np
from numba import njit

from engines.formats.codes import Bytes, Codes, Floats
from engines.formats.encodings import GROUP_COLUMNS, Encoding
from engines.formats.packed import PackedRange, hadamard, pack_codes, pad
from engines.formats.quantising.feedback import Feedback

# The largest weight of a group is tried at the most negative code, which has no positive twin, and at
# these distances from it. Clipping it a little, or leaving a code unused, often suits the other 31 better.
_NUDGES = np.linspace(-1.0, 1.0, 11, dtype=np.float32)
_LARGEST_SCALE = float(np.finfo(np.float16).max)
_ROWS_AT_ONCE = 128  # a group of this many rows stays in the first-level cache

# The kernels take [columns, rows], so that each vector lane works on a row of its own.


@njit(nogil=True, fastmath=True, error_model="numpy")
def _search_scales(weights: Floats, importance: Floats, zero: int, nudges: Floats, scales: Floats) -> None:
    """Least squares, with each column's error weighted by its importance. `scales` is [groups, rows]."""
    lowest, highest = np.float32(-zero), np.float32(zero - 1)
    extreme, inverse, cross, norm, best_fit = [np.empty(_ROWS_AT_ONCE, np.float32) for _ in range(5)]
    for group in range(len(scales)):
        columns = range(group * GROUP_COLUMNS, (group + 1) * GROUP_COLUMNS)
        for first in range(0, weights.shape[1], _ROWS_AT_ONCE):
            chosen = scales[group, first : first + _ROWS_AT_ONCE]
            extreme[:], best_fit[:], chosen[:] = 1e-12, 0, 0
            for column in columns:
                line = weights[column, first:]
                for row in range(len(chosen)):
                    extreme[row] = line[row] if abs(line[row]) > abs(extreme[row]) else extreme[row]
            for nudge in nudges:
                for row in range(len(chosen)):
                    inverse[row], cross[row], norm[row] = (lowest + nudge) / extreme[row], 0, 1e-20
                for column in columns:
                    line, weight = weights[column, first:], importance[column]
                    for row in range(len(chosen)):
                        level = min(max(np.rint(line[row] * inverse[row]), lowest), highest)
                        cross[row] += weight * level * line[row]
                        norm[row] += weight * level * level
                for row in range(len(chosen)):
                    scale = cross[row] / norm[row]
                    is_better = scale * cross[row] > best_fit[row]  # the error is a constant less this
                    best_fit[row] = scale * cross[row] if is_better else best_fit[row]
                    chosen[row] = scale if is_better else chosen[row]


@njit(nogil=True, fastmath=True, error_model="numpy")
def _round(weights: Floats, scales: Floats, zero: int, within: Floats, codes: Bytes) -> None:
    """Replaces `weights` by their rounded values. `within` is that of a feedback block, or empty."""
    rows, lowest, highest = weights.shape[1], np.float32(-zero), np.float32(zero - 1)
    aim, errors = np.empty(rows, np.float32), np.empty((GROUP_COLUMNS, rows), np.float32)
    for column in range(len(weights)):
        line, scale, place = weights[column], scales[column // GROUP_COLUMNS], column % GROUP_COLUMNS
        for row in range(rows):
            aim[row] = line[row]
        for earlier in range(place if len(within) else 0):
            share, error = within[column, earlier], errors[earlier]
            for row in range(rows):
                aim[row] += share * error[row]
        error, code = errors[place], codes[column]
        for row in range(rows):
            level = min(max(np.rint(aim[row] / (scale[row] if scale[row] else np.float32(1))), lowest), highest)
            error[row], line[row] = line[row] - level * scale[row], level * scale[row]
            code[row] = np.int32(level - lowest)


def _quantise(weights: Floats, zero: int, importance: Floats, within: Floats, codes: Bytes) -> Floats:
    """Returns the scales [groups, rows]. Codes are chosen under the scales as they are stored."""
    scales = np.empty((len(weights) // GROUP_COLUMNS, weights.shape[1]), np.float32)
    _search_scales(weights, importance, zero, _NUDGES, scales)
    scales[:] = scales.clip(-_LARGEST_SCALE, _LARGEST_SCALE).astype(np.float16)
    _round(weights, scales, zero, within, codes)
    return scales


def round_plainly(rows: Floats, encoding: Encoding) -> PackedRange:
    """Each weight goes to the nearest level."""
    weights = pad(rows, 1, GROUP_COLUMNS).T.copy()
    codes, nothing = np.empty(weights.shape, np.uint8), np.empty((0, GROUP_COLUMNS), np.float32)
    scales = _quantise(weights, encoding.zero, np.ones(len(weights), np.float32), nothing, codes)
    return pack_codes(Codes(encoding, codes.T, scales.T.astype(np.float16)))


def round_with_feedback(rows: Floats, encoding: Encoding, feedback: Feedback) -> PackedRange:
    """Each column makes up for the errors of earlier ones, as far as its input resembles theirs."""
    size = feedback.rotation
    weights = hadamard(pad(rows, 1, GROUP_COLUMNS) * (1 / (size * feedback.factors)), size).T.copy()
    codes, scales, first = np.empty(weights.shape, np.uint8), [], 0
    for block in feedback.blocks:
        errors = weights[first:]  # as its columns are rounded, their errors take their places
        for at in range(0, len(block.importance), GROUP_COLUMNS):
            group = slice(at, at + GROUP_COLUMNS)
            aims = errors[group] + block.across[group, :at] @ errors[:at]
            scales.append(
                _quantise(aims, encoding.zero, block.importance[group], block.within[group], codes[first:][group])
            )
            errors[group] -= aims
        first += len(block.importance)
    packed = pack_codes(Codes(encoding, codes.T, np.concatenate(scales).T.astype(np.float16)))
    return replace(packed, rotation=size, factors=feedback.factors)
