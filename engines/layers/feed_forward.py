"""Gated feed-forward networks: one for all tokens, or a few of many experts for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
        return self.add_to(hidden, ops, weights, hidden, scale)

    def add_to(
        self, total: Activations, ops: Operations, weights: Weights, x: Activations, scale: float
    ) -> Activations:
        gate, up, down = (part.bind(weights) for part in (self.network.gate, self.network.up, self.network.down))
        gates, ups = ops.project(x, self.norm.bind(weights), [gate, up])
        return ops.add_gated(total, gates, ups, self.activation, down, scale, bind_optional(self.output_norm, weights))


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

    def bind(self, weights: Weights) -> Experts:
        parts = zip(*((expert.gate, expert.up, expert.down) for expert in self.experts), strict=True)
        gates, ups, downs = ([part.bind(weights).matrix for part in kind] for kind in parts)
        return Experts(self.router.bind(weights), gates, ups, downs, self.activation, self.chosen, self.renormalise)

    def __call__(self, ops: Operations, weights: Weights, hidden: Activations, scale: float) -> Activations:
        norm, experts = self.norm.bind(weights), self.bind(weights)
        if not self.shared:
            return ops.add_experts(hidden, norm, experts, scale)
        network, opening = self.shared
        gate, up, logits = ops.project(hidden, norm, [p.bind(weights) for p in (network.gate, network.up, opening)])
        hidden = ops.add_experts(hidden, norm, experts, scale)
        return ops.add_gated(hidden, gate, ops.open_by(up, logits), self.activation, network.down.bind(weights), scale)


@dataclass(frozen=True, kw_only=True)
class ExpertsBesideNetwork(MixtureOfExperts):
    """The experts and a network for all tokens each have their output normalised, and so has their sum."""

    dense: GatedFeedForward
    router_norm: RmsNorm
    share_scales: Tensor  # [experts]
    experts_norm: RmsNorm
    output_norm: RmsNorm

    def tensors(self) -> Iterator[Tensor]:
        yield from super().tensors()
        yield from tensors_of(self.dense, self.router_norm, self.experts_norm, self.output_norm)
        yield self.share_scales

    @property
    def outputs_per_token(self) -> int:
        return super().outputs_per_token + self.dense.outputs_per_token

    def bind(self, weights: Weights) -> Experts:
        return replace(
            super().bind(weights),
            router_norm=self.router_norm.bind(weights),
            logit_scale=self.norm.width**-0.5,
            share_scales=weights[self.share_scales.name],
        )

    def __call__(self, ops: Operations, weights: Weights, hidden: Activations, scale: float) -> Activations:
        total, routed = (ops.copy(hidden, range(self.norm.width), factor=0.0) for _ in range(2))
        total = self.dense.add_to(total, ops, weights, hidden, 1.0)
        routed = ops.add_experts(routed, self.norm.bind(weights), self.bind(weights), 1.0, hidden)
        total = ops.add(total, routed, 1.0, self.experts_norm.bind(weights))
        return ops.add(hidden, total, scale, self.output_norm.bind(weights))
