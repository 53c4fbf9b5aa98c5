"""What a sample of a matrix's inputs says about how to round it.

Inputs are first evened out and rotated, so that no column stands out. If H is then their second moment, a row's
rounding errors e cost e H e'. With H = U D U' for a unit upper triangular U, rounding the columns in turn and
handing their errors on through U leaves each error to cost only its entry of D.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from engines.formats.codes import Floats
from engines.formats.encodings import GROUP_COLUMNS
from engines.formats.packed import hadamard, pad

_BLOCK_COLUMNS = 512  # errors are handed on only within this many; the work grows with it
_PRIOR_TOKENS = 1500  # the belief that inputs are unrelated counts as a sample of this size
_LOUDEST_TOKEN = 4.0  # times the median's power. The first token can be thousands of times louder than the rest.
_UNSEEN_TOKENS = 200  # of even power, are added: other texts will wake columns that the sample left silent
_EVENING = 0.25  # each column is divided by its power to this exponent


@dataclass(frozen=True)
class Block:
    """Each array's first axis is the column that receives."""

    importance: Floats  # [columns]: D, with a mean of 1
    within: Floats  # [columns, 32]: shares of the errors of earlier columns in its group
    across: Floats  # [columns, columns]: shares of the errors in earlier groups


@dataclass(frozen=True)
class Feedback:
    rotation: int
    factors: Floats  # [stored columns]
    blocks: list[Block]


def study(inputs: Floats, rotation: int, pool: Executor) -> Feedback:
    """`inputs` is [tokens, columns]. With no tokens, the result is a plain rotation."""
    inputs = pad(inputs[np.isfinite(inputs).all(axis=1) & inputs.any(axis=1)], 1, GROUP_COLUMNS)
    tokens, columns = inputs.shape
    power = np.ones(columns, np.float32)
    if tokens:
        inputs /= np.abs(inputs).max()
        loudness = np.einsum("tc,tc->t", inputs, inputs)
        inputs /= np.sqrt(np.maximum(loudness, _LOUDEST_TOKEN * np.median(loudness) + 1e-30))[:, None]
        inputs *= np.sqrt(inputs.size / np.vdot(inputs, inputs))
        power = np.einsum("tc,tc->c", inputs, inputs) / tokens
        power += _UNSEEN_TOKENS / tokens
    signs = np.random.default_rng(0).choice(
        np.array([-1, 1], np.float32), columns
    )  # or equal inputs would gather in one column
    factors = signs * power**-_EVENING * np.float32(rotation**-0.5)

    def factorise(first: int) -> Block:
        chosen = slice(first, first + _BLOCK_COLUMNS)
        rotated = hadamard(inputs[:, chosen] * factors[chosen], rotation)
        prior = np.diag(_PRIOR_TOKENS * power[chosen] * factors[chosen] ** 2)
        return _factorise(rotated.T @ rotated + hadamard(hadamard(prior, rotation).T, rotation))

    return Feedback(rotation, factors, list(pool.map(factorise, range(0, columns, _BLOCK_COLUMNS))))


def _factorise(moment: Floats) -> Block:
    root = np.linalg.cholesky(moment[::-1, ::-1])[::-1, ::-1]  # upper triangular, and root @ root.T is the moment
    diagonal, groups = root.diagonal(), np.arange(len(root) // GROUP_COLUMNS)
    shares = (root / diagonal).T.reshape(len(groups), GROUP_COLUMNS, -1)  # U', a group of receivers at a time
    within = shares.reshape(len(groups), GROUP_COLUMNS, len(groups), GROUP_COLUMNS)[groups, :, groups]
    # A group's scale is chosen before its columns are rounded, so all of them first take their whole share.
    across = np.linalg.inv(within).astype(np.float32) @ shares
    return Block(diagonal**2 / np.mean(diagonal**2), within.reshape(len(root), -1), across.reshape(root.shape))
