"""EXL2, in which a matrix's inputs are sorted by importance and each group of them has a width of its own."""

import numpy as np

from engines.formats.packed import split_bits
from engines.formats.readers.grouped import (
    GroupedMatrix,
    GroupedRange,
    Halves,
    Indices,
    Module,
    arrange,
    down_columns,
    rounded,
    word_count,
)

_WIDTHS = (2, 3, 4, 5, 6, 8)
_ROW_MULTIPLE = 32


def open_exl2(module: Module) -> GroupedMatrix:
    words = module.words("q_weight", None, None)
    scales = _scales(module, words.shape[1])
    places = module.indices("q_invperm", None)
    columns, inputs = len(places), np.argsort(places)
    if not np.array_equal(places[inputs], np.arange(columns)):
        raise module.damaged("q_invperm", "does not name each input once")
    widths, starts = module.indices("q_groups", 2 * len(scales)).reshape(-1, 2).T
    sizes = _group_sizes(module, widths, np.append(starts, len(words)), columns)
    groups, ranges = np.repeat(np.arange(len(sizes)), sizes), []
    for bits in np.unique(widths)[::-1].tolist():
        chosen = widths[groups] == bits
        own = groups[chosen]
        codes = down_columns(words[starts[own[0]] :][: word_count(len(own), bits)], bits)
        ranges.append(GroupedRange(bits, arrange(own, inputs[chosen], columns), codes, scales))
    return GroupedMatrix((words.shape[1], columns), tuple(ranges), _ROW_MULTIPLE)


def _scales(module: Module, rows: int) -> Halves:
    """[groups, rows], rounded to float16 at the same two steps as in exllamav2."""
    largest = module.halves("q_scale_max", None)
    roots = split_bits(module.words("q_scale", len(largest), word_count(rows, 4)), 4)[:, :rows]
    units = rounded(largest / np.float32(256))
    choices = rounded(units[:, None] * np.arange(1, 17, dtype=np.float32) ** 2)
    return np.stack([group.take(chosen) for group, chosen in zip(choices, roots, strict=True)])


def _group_sizes(module: Module, widths: Indices, bounds: Indices, columns: int) -> Indices:
    """`bounds` are the words at which the groups start, and that at which the last one ends."""
    if not np.isin(widths, _WIDTHS).all() or (np.diff(widths) > 0).any():
        raise module.damaged("q_groups", "does not list widths of 8, 6, 5, 4, 3 or 2 bits in falling order")
    lengths = np.diff(bounds)
    sizes, spare_bits = np.divmod(32 * lengths, widths)
    sizes[-1] = columns - sizes[:-1].sum()
    if bounds[0] or sizes.min() <= 0 or spare_bits[:-1].any() or word_count(sizes[-1], widths[-1]) != lengths[-1]:
        raise module.damaged("q_groups", "does not fit its q_weight and q_invperm")
    return sizes
