"""Rotary position embedding. Channel i of a head turns together with channel i + pairs; any beyond stay still."""

from dataclasses import dataclass

import numpy as np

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
