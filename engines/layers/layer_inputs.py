"""Per-layer inputs: besides the hidden state, each layer is given a short vector that depends on the token alone."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.backends.operations import Activations, Gate, Operations
from engines.layers.parts import Linear, RmsNorm, Tensor, Weights, tensors_of

_HALF_POWER = 0.5**0.5  # keeps the sum of two vectors as large as either


@dataclass(frozen=True)
class LayerEmbedding:
    """A layer's input is its columns of the token's row in `table`, plus those of a projection of the embedding."""

    table: Linear  # [vocabulary, layers * size]
    projection: Linear  # [layers * size, width]
    norm: RmsNorm  # of one layer's columns of the projection

    def tensors(self) -> Iterator[Tensor]:
        return tensors_of(self.table, self.projection, self.norm)

    def start(self, ops: Operations, weights: Weights, rows: Activations) -> tuple[Activations, "LayerInputs"]:
        """The first hidden state and all inputs. `rows` holds each token's embedding and then its row in `table`."""
        hidden = ops.copy(rows, range(self.projection.columns))
        [projected] = ops.project(hidden, None, [self.projection.bind(weights)])
        return hidden, LayerInputs(self, rows, projected)


@dataclass(frozen=True)
class LayerInputs:
    """Those of one pass."""

    embedding: LayerEmbedding
    rows: Activations
    projected: Activations

    def of_layer(self, ops: Operations, weights: Weights, layer: int, tokens: int) -> Activations:
        """For the last `tokens` of the pass."""
        norm, width = self.embedding.norm, self.embedding.projection.columns
        first, end = layer * norm.width, (layer + 1) * norm.width
        own = ops.copy(ops.last(self.rows, tokens), range(width + first, width + end), norm.width**0.5 * _HALF_POWER)
        projected = ops.copy(ops.last(self.projected, tokens), range(first, end), width**-0.5)
        return ops.add(own, projected, _HALF_POWER, norm.bind(weights))


@dataclass(frozen=True)
class InputGate:
    """Adds a layer's input to the hidden state, which decides how much of each channel gets through."""

    gate: Linear
    activation: Gate
    output: Linear
    output_norm: RmsNorm

    def tensors(self) -> Iterator[Tensor]:
        return tensors_of(self.gate, self.output, self.output_norm)

    def __call__(
        self, ops: Operations, weights: Weights, hidden: Activations, given: Activations, scale: float
    ) -> Activations:
        [gates], output = ops.project(hidden, None, [self.gate.bind(weights)]), self.output.bind(weights)
        return ops.add_gated(hidden, gates, given, self.activation, output, scale, self.output_norm.bind(weights))
