"""The gated feed-forward network (SwiGLU)."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.backends.operations import Activations, Operations
from engines.layers.parts import Linear, RmsNorm, Tensor, Weights


@dataclass(frozen=True)
class GatedFeedForward:
    norm: RmsNorm
    gate: Linear
    up: Linear
    down: Linear

    def tensors(self) -> Iterator[Tensor]:
        for part in (self.norm, self.gate, self.up, self.down):
            yield from part.tensors()

    def __call__(self, ops: Operations, weights: Weights, hidden: Activations, scale: float) -> Activations:
        gate, up = ops.project(hidden, self.norm.bind(weights), [self.gate.bind(weights), self.up.bind(weights)])
        return ops.add_gated(hidden, gate, up, self.down.bind(weights), scale)
