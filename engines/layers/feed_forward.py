"""Gated feed-forward networks: one for all tokens, or a few of many experts for each."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.backends.operations import Activations, Experts, Gate, Operations
from engines.layers.parts import Linear, RmsNorm, Tensor, Weights, bind_optional, tensors_of


@dataclass(frozen=True)
class Network:
    gate: Linear
    up: Linear
    down: Linear

    def tensors(self) -> Iterator[Tensor]:
        return tensors_of(self.gate, self.up, self.down)

    @property
    def outputs_per_token(self) -> int:
        return self.gate.rows + self.up.rows + self.down.rows


@dataclass(frozen=True)
class GatedFeedForward:
    norm: RmsNorm
    network: Network
    activation: Gate
    output_norm: RmsNorm | None = None

    def tensors(self) -> Iterator[Tensor]:
        return tensors_of(self.norm, self.network, self.output_norm)

    @property
    def outputs_per_token(self) -> int:
        return self.network.outputs_per_token

    def __call__(self, ops: Operations, weights: Weights, hidden: Activations, scale: float) -> Activations:
        gate, up, down = (part.bind(weights) for part in (self.network.gate, self.network.up, self.network.down))
        gates, ups = ops.project(hidden, self.norm.bind(weights), [gate, up])
        return ops.add_gated(hidden, gates, ups, self.activation, down, scale, bind_optional(self.output_norm, weights))


@dataclass(frozen=True)
class MixtureOfExperts:
    norm: RmsNorm
    router: Linear
    experts: tuple[Network, ...]
    activation: Gate
    chosen: int  # experts for each token
    renormalise: bool  # the chosen experts' shares then add up to 1
    shared: tuple[Network, Linear] | None = None  # an expert for all tokens, and the logit of its share

    def tensors(self) -> Iterator[Tensor]:
        return tensors_of(self.norm, self.router, *self.experts, *(self.shared or ()))

    @property
    def outputs_per_token(self) -> int:
        return (
            self.router.rows
            + self.chosen * self.experts[0].outputs_per_token
            + (self.shared[0].outputs_per_token if self.shared else 0)
        )

    def __call__(self, ops: Operations, weights: Weights, hidden: Activations, scale: float) -> Activations:
        parts = zip(*((expert.gate, expert.up, expert.down) for expert in self.experts), strict=True)
        gates, ups, downs = ([part.bind(weights).matrix for part in kind] for kind in parts)
        experts = Experts(self.router.bind(weights), gates, ups, downs, self.activation, self.chosen, self.renormalise)
        norm = self.norm.bind(weights)
        if not self.shared:
            return ops.add_experts(hidden, norm, experts, scale)
        network, opening = self.shared
        gate, up, logits = ops.project(hidden, norm, [p.bind(weights) for p in (network.gate, network.up, opening)])
        hidden = ops.add_experts(hidden, norm, experts, scale)
        return ops.add_gated(hidden, gate, ops.open_by(up, logits), self.activation, network.down.bind(weights), scale)
