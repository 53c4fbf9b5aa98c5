"""What a recipe produces: one description that sharding, placement and decoding all follow."""

from collections.abc import Iterator
from dataclasses import dataclass

from engines.layers.attention import Attention
from engines.layers.delta_net import DeltaNet
from engines.layers.feed_forward import GatedFeedForward, MixtureOfExperts
from engines.layers.parts import Linear, RmsNorm, Tensor


@dataclass(frozen=True)
class Layer:
    attention: Attention | DeltaNet
    feed_forward: GatedFeedForward | MixtureOfExperts

    def tensors(self) -> Iterator[Tensor]:
        yield from self.attention.tensors()
        yield from self.feed_forward.tensors()


@dataclass(frozen=True)
class Architecture:
    embedding: Linear
    layers: tuple[Layer, ...]
    final_norm: RmsNorm
    head: Linear  # the embedding itself if the two are tied
    context: int  # the most tokens that the model was trained to read
    embedding_scale: float = 1.0
    logit_cap: float | None = None  # logits become cap * tanh(logit / cap)

    @property
    def width(self) -> int:
        return self.embedding.columns

    @property
    def vocabulary(self) -> int:
        return self.embedding.rows

    def sections(self) -> dict[str, list[Tensor]]:
        """Every tensor once, grouped by the shard that it belongs in."""
        head = [] if self.head == self.embedding else list(self.head.tensors())
        return {
            "embedding": list(self.embedding.tensors()),
            **{f"layer-{index:03}": list(layer.tensors()) for index, layer in enumerate(self.layers)},
            "output": [*self.final_norm.tensors(), *head],
        }

    def tensors(self) -> list[Tensor]:
        return [tensor for section in self.sections().values() for tensor in section]
