"""Chooses the next token: temperature, then top-k, then top-p."""

import numpy as np
from numpy.typing import NDArray

from engines.errors import LaminaError
from engines.formats.packed import Floats
from engines.protocol import Alternative, Sampling


def likeliest(logits: Floats, count: int) -> NDArray[np.intp]:
    """The ids of the `count` highest logits, highest first. Equal ones come in the order of their ids."""
    if 0 < count < len(logits):
        # Partitioning the values is vectorised on processors where partitioning their indices is not.
        ids = np.flatnonzero(logits >= np.partition(logits, -count)[-count])
        return ids[np.argsort(-logits[ids], kind="stable")[:count]]
    return np.argsort(-logits, kind="stable")


def distribution(logits: Floats, settings: Sampling) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The tokens that may be chosen, and their probabilities."""
    best = logits.argmax()  # finds a NaN, if there is one
    if not np.isfinite(logits[best]):
        raise LaminaError("The model computed numbers that make no sense. Its files or its arrangement are broken.")
    if settings.temperature == 0:
        return np.array([best]), np.ones(1)
    needs_order = settings.top_k or settings.top_p < 1
    ids = likeliest(logits, settings.top_k) if needs_order else np.arange(len(logits))
    with np.errstate(over="ignore"):  # a tiny temperature sends all but the best to minus infinity
        odds = np.exp((logits[ids].astype(np.float64) - logits[best]) / settings.temperature)
    if settings.top_p < 1:
        kept = np.searchsorted(odds.cumsum(), settings.top_p * odds.sum()) + 1
        ids, odds = ids[:kept], odds[:kept]
    return ids, odds / odds.sum()


class Sampler:
    def __init__(self, settings: Sampling) -> None:
        self._settings = settings
        self._random = np.random.default_rng(None if settings.seed is None else settings.seed % 2**64)

    def __call__(self, logits: Floats) -> int:
        ids, probabilities = distribution(logits, self._settings)
        bounds = probabilities.cumsum()
        return int(ids[bounds.searchsorted(self._random.random() * bounds[-1], side="right")])


def log_probabilities(logits: Floats) -> NDArray[np.float64]:
    """Along the last axis."""
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    logprobs: NDArray[np.float64] = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return logprobs


def alternatives(logits: Floats, count: int) -> list[Alternative]:
    """From the model's own distribution, before any sampler setting."""
    logprobs = log_probabilities(logits)
    return [Alternative(int(token), float(logprobs[token])) for token in likeliest(logits, count)]
