"""Causal self-attention with rotary positions and shared key heads, over everything or over a window."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.backends.operations import Activations, Backend, Gate, Operations, Scoring
from engines.cache.key_values import CacheShape, LayerState
from engines.formats.encodings import Encoding
from engines.layers.parts import Linear, RmsNorm, Tensor, Weights, bind_optional, tensors_of

FULL, SLIDING = "full_attention", "sliding_attention"  # the kinds of layer; each has a Rotary among the weights


@dataclass(frozen=True)
class Attention:
    norm: RmsNorm
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    head_size: int
    score_scale: float
    score_cap: float | None = None
    window: int | None = None  # tokens that a query sees, its own included
    query_norm: RmsNorm | None = None  # of each head
    key_norm: RmsNorm | None = None
    output_norm: RmsNorm | None = None
    output_gate: Linear | None = None

    def tensors(self) -> Iterator[Tensor]:
        projections = (self.query, self.key, self.value, self.output, self.output_gate)
        return tensors_of(self.norm, *projections, self.query_norm, self.key_norm, self.output_norm)

    @property
    def outputs_per_token(self) -> int:
        return sum(part.rows for part in (self.query, self.key, self.value, self.output, self.output_gate) if part)

    def cache_shape(self, context: int) -> CacheShape:
        return CacheShape(self.key.rows // self.head_size, self.head_size, context, self.window)

    def state_bytes(self, context: int, cache: Encoding) -> int:
        shape = self.cache_shape(context)
        return shape.most_blocks * shape.block_numbers * cache.bits // 8

    def new_state(self, backend: Backend, context: int) -> LayerState:
        return backend.key_value_cache(self.cache_shape(context))

    def __call__(
        self, ops: Operations, weights: Weights, hidden: Activations, state: LayerState, scale: float, keep: int
    ) -> Activations:
        """All tokens are remembered, but only the last `keep` are returned."""
        projections = [part.bind(weights) for part in (self.query, self.key, self.value, self.output_gate) if part]
        query_norm, key_norm, output_norm = (
            bind_optional(norm, weights) for norm in (self.query_norm, self.key_norm, self.output_norm)
        )
        scoring = Scoring(
            weights[SLIDING if self.window else FULL], self.score_scale, self.score_cap, query_norm, key_norm
        )
        queries, keys, values, *gate = ops.project(hidden, self.norm.bind(weights), projections)
        mixed = ops.last(ops.attend(queries, keys, values, scoring, state), keep)
        hidden, output = ops.last(hidden, keep), self.output.bind(weights)
        if gate:
            return ops.add_gated(hidden, ops.last(gate[0], keep), mixed, Gate.SIGMOID, output, scale, output_norm)
        return ops.add_projection(hidden, mixed, output, scale, output_norm)
