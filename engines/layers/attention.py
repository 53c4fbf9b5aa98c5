"""Causal self-attention with rotary positions and shared key heads."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.backends.operations import Activations, Backend, Operations
from engines.cache.key_values import LayerState
from engines.layers.parts import Linear, RmsNorm, Tensor, Weights

ROTARY = "rotary"  # the name of the model's Rotary among its weights


@dataclass(frozen=True)
class Attention:
    norm: RmsNorm
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    head_size: int

    def tensors(self) -> Iterator[Tensor]:
        for part in (self.norm, self.query, self.key, self.value, self.output):
            yield from part.tensors()

    @property
    def cached_numbers_per_token(self) -> int:
        return self.key.rows + self.value.rows

    def new_state(self, backend: Backend, context: int) -> LayerState:
        return backend.key_value_cache(self.key.rows // self.head_size, self.head_size, context)

    def __call__(
        self, ops: Operations, weights: Weights, hidden: Activations, state: LayerState, scale: float, keep: int
    ) -> Activations:
        """All tokens are remembered, but only the last `keep` are returned."""
        projections = [part.bind(weights) for part in (self.query, self.key, self.value)]
        queries, keys, values = ops.project(hidden, self.norm.bind(weights), projections)
        mixed = ops.attend(queries, keys, values, weights[ROTARY], state, self.head_size**-0.5)
        return ops.add_projection(ops.last(hidden, keep), ops.last(mixed, keep), self.output.bind(weights), scale)
