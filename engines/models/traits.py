"""How a family differs from Llama."""

from collections.abc import Sequence
from dataclasses import dataclass

from engines.cache.recurrent import DeltaShape

NETWORK_NAMES = ("gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class ExpertTraits:
    count: int
    inner: int
    renormalise: bool
    module: str = "mlp"
    names: tuple[str, str, str] = NETWORK_NAMES  # gate, up, down
    dense_layers: Sequence[int] = ()
    shared_inner: int | None = None  # of an expert that all tokens use


@dataclass(frozen=True)
class Traits:
    activation: str
    query_key_value_bias: bool = False
    output_bias: bool = False
    feed_forward_bias: bool = False
    head_norms: bool = False  # on each head's queries and keys
    gated_attention: bool = False  # q_proj holds each head's query and then its output gate
    output_norms: bool = False  # after attention and after the feed-forward network, besides before
    norm_offset: float = 0.0
    fused: bool = False  # the source has qkv_proj and gate_up_proj
    window_everywhere: bool = False  # otherwise the config's layer_types says where
    score_scale: float | None = None  # by default 1 / sqrt(head size)
    score_cap: float | None = None
    logit_cap: float | None = None
    embedding_scale: float = 1.0
    tied_by_default: bool = False
    delta_net: DeltaShape | None = None  # of the layers of the kind linear_attention
    experts: ExpertTraits | None = None
