"""Rotary position embedding. Channel i of a head turns together with channel i + pairs; any beyond stay still."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from engines.formats.index import Turning
from engines.formats.packed import Floats


@dataclass(frozen=True, eq=False)
class Rotary:
    frequencies: Floats  # [pairs], radians a position, with any long-context scaling applied
    magnitude: float = 1.0

    def turns(self, position: int, tokens: int) -> Floats:
        """[tokens, cosine and sine, pairs]. Angles are rounded to float32, as they were in training."""
        angles = np.arange(position, position + tokens, dtype=np.float32)[:, None, None] * self.frequencies
        turns: Floats = np.concatenate([np.cos(angles), np.sin(angles)], axis=1) * np.float32(self.magnitude)
        return turns


def rotaries_of(turnings: Mapping[str, Turning], far_kinds: Collection[str] = ()) -> dict[str, Rotary]:
    """By kind of layer."""
    return {
        kind: Rotary(
            np.array(t["far_frequencies"] if kind in far_kinds else t["frequencies"], np.float32), t["magnitude"]
        )
        for kind, t in turnings.items()
    }
