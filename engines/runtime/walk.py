"""The way of some tokens through a model: from their embeddings, by any layers, to logits."""

from engines.backends.operations import Activations, Operations
from engines.cache.key_values import LayerState
from engines.layers.layer_inputs import LayerInputs
from engines.layers.parts import Weights
from engines.models.architecture import Architecture


class Walk:
    def __init__(self, ops: Operations, architecture: Architecture, weights: Weights, rows: Activations) -> None:
        """`rows` holds each token's row in each of the architecture's tables."""
        self._ops, self._architecture, self._weights = ops, architecture, weights
        embedding = architecture.layer_embedding
        self._inputs: LayerInputs | None
        self._hidden, self._inputs = embedding.start(ops, weights, rows) if embedding else (rows, None)

    def visit(self, index: int, state: LayerState, scale: float, wanted: range) -> None:
        """All tokens are remembered in `state`, but only the `wanted` ones go on."""
        ops, weights, layer = self._ops, self._weights, self._architecture.layers[index]
        hidden = layer.attention(ops, weights, self._hidden, state, scale, wanted)
        hidden = layer.feed_forward(ops, weights, hidden, scale)
        if self._inputs and layer.input_gate:
            given = self._inputs.of_layer(ops, weights, index, len(wanted))
            hidden = layer.input_gate(ops, weights, hidden, given, scale)
        self._hidden = ops.rescale(hidden, weights[layer.scalar.name], scale) if layer.scalar else hidden

    def logits(self) -> Activations:
        norm, head = self._architecture.final_norm.bind(self._weights), self._architecture.head.bind(self._weights)
        return self._ops.project(self._hidden, norm, [head])[0]
