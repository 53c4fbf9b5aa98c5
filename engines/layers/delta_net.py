"""The gated DeltaNet: in place of a cache, each head keeps a matrix from keys to values, and corrects it."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.backends.operations import Activations, Backend, DeltaRule, Operations
from engines.cache.key_values import LayerState
from engines.cache.recurrent import SNAPSHOTS, DeltaShape
from engines.formats.encodings import Encoding
from engines.layers.parts import Linear, RmsNorm, Tensor, Weights, tensors_of

LINEAR = "linear_attention"  # its kind of layer


@dataclass(frozen=True)
class DeltaNet:
    norm: RmsNorm
    shape: DeltaShape
    projections: tuple[Linear, Linear, Linear, Linear]  # in the order that Operations.recur takes them
    vectors: tuple[Tensor, Tensor, Tensor]  # in the order of DeltaRule
    head_norm: RmsNorm
    output: Linear

    def tensors(self) -> Iterator[Tensor]:
        yield from tensors_of(self.norm, *self.projections, self.head_norm, self.output)
        yield from self.vectors

    @property
    def outputs_per_token(self) -> int:
        return sum(part.rows for part in (*self.projections, self.output))

    def state_bytes(self, context: int, cache: Encoding) -> int:
        return 4 * self.shape.numbers * (1 + SNAPSHOTS)

    def new_state(self, backend: Backend, context: int) -> LayerState:
        return backend.recurrent_state(self.shape)

    def __call__(
        self, ops: Operations, weights: Weights, hidden: Activations, state: LayerState, scale: float, wanted: range
    ) -> Activations:
        """All tokens of the pass are remembered, but only the last ones, which are `wanted`, are returned."""
        inputs = ops.project(hidden, self.norm.bind(weights), [part.bind(weights) for part in self.projections])
        taps, log_rates, step_bias = (weights[vector.name] for vector in self.vectors)
        mixed = ops.recur(inputs, DeltaRule(taps, log_rates, step_bias, self.head_norm.bind(weights)), state)
        hidden, mixed = (ops.last(x, len(wanted)) for x in (hidden, mixed))
        return ops.add_projection(hidden, mixed, self.output.bind(weights), scale)
