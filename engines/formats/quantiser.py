"""Rounds groups of 32 weights to integer codes under a searched scale."""

import numpy as np
from numba import njit

from engines.formats.codes import Codes, Floats
from engines.formats.encodings import GROUP_COLUMNS, Encoding
from engines.formats.packed import pad

# The largest weight of a group is tried at the most negative code, which has no positive twin, and at
# these distances from it. Clipping it a little, or leaving a code unused, often suits the other 31 better.
_NUDGES = np.linspace(-1.0, 1.0, 11, dtype=np.float32)


@njit(nogil=True, fastmath=True, error_model="numpy")
def _search_scales(groups: Floats, zero: int, nudges: Floats, scales: Floats) -> None:
    """Least squares, each error weighted by its weight's size, since large weights carry more of the output."""
    lowest, highest = np.float32(-zero), np.float32(zero - 1)
    importance = np.empty(GROUP_COLUMNS, np.float32)
    for index in range(len(groups)):
        group = groups[index]
        extreme, squares = np.float32(0), np.float32(0)
        for column in range(GROUP_COLUMNS):
            squares += group[column] * group[column]
            extreme = group[column] if abs(group[column]) > abs(extreme) else extreme
        scales[index] = 0
        if abs(extreme) < 1e-12:
            continue
        typical = np.sqrt(squares / np.float32(GROUP_COLUMNS))
        for column in range(GROUP_COLUMNS):
            importance[column] = typical + abs(group[column])
        best_fit = np.float32(0)
        for nudge in nudges:
            inverse = (lowest + nudge) / extreme
            cross, norm = np.float32(0), np.float32(0)
            for column in range(GROUP_COLUMNS):
                code = min(max(np.rint(group[column] * inverse), lowest), highest)
                cross += importance[column] * code * group[column]
                norm += importance[column] * code * code
            scale = cross / norm
            if scale * cross > best_fit:  # the error is a constant less this
                best_fit, scales[index] = scale * cross, scale


def quantise(weights: Floats, encoding: Encoding) -> Codes:
    """For finite `weights` [rows, columns]."""
    weights = pad(weights, 1, GROUP_COLUMNS)
    groups = weights.reshape(-1, GROUP_COLUMNS)
    searched = np.empty(len(groups), np.float32)
    _search_scales(groups, encoding.zero, _NUDGES, searched)
    largest = np.finfo(np.float16).max
    scales = searched.clip(-largest, largest).astype(np.float16)
    # Codes are chosen under the scale as it is stored.
    codes = groups * np.divide(1, scales, out=np.zeros_like(searched), where=scales != 0, dtype=np.float32)[:, None]
    np.rint(codes, out=codes)
    codes += encoding.zero
    codes.clip(0, 2 * encoding.zero - 1, out=codes)
    return Codes(encoding, codes.astype(np.uint8).reshape(weights.shape), scales.reshape(len(weights), -1))
