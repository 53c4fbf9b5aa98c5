"""Gemma scales its embeddings and multiplies by 1 + weight in its norms. Gemma 2 and 3 add norms and windows."""

from dataclasses import replace

from engines.models.architecture import Architecture
from engines.models.config import Config
from engines.models.traits import Traits
from engines.models.transformer import assemble

_GELU = "gelu_pytorch_tanh"
# Published configs leave out whatever equals these.
_GEMMA_3_DEFAULTS = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "vocab_size": 262208}


def _traits(config: Config, activation: str) -> Traits:
    bias, scale = config.get("attention_bias", False), config.count("hidden_size") ** 0.5
    return Traits(
        activation,
        query_key_value_bias=bias,
        output_bias=bias,
        norm_offset=1.0,
        embedding_scale=scale,
        tied_by_default=True,
    )


def later_traits(config: Config) -> Traits:
    return replace(
        _traits(config, config.get("hidden_activation", _GELU)),
        output_norms=True,
        score_scale=config.get("query_pre_attn_scalar", 256.0) ** -0.5,
        logit_cap=config.get("final_logit_softcapping", 0.0) or None,
    )


def gemma(config: Config) -> Architecture:
    activation = config.get("hidden_act", _GELU)  # the first releases say "gelu", and mean its tanh form
    return assemble(config, _traits(config, _GELU if activation == "gelu" else activation))


def gemma2(config: Config) -> Architecture:
    return assemble(config, replace(later_traits(config), score_cap=config.get("attn_logit_softcapping", 0.0) or None))


def gemma3(config: Config) -> Architecture:
    config = Config(_GEMMA_3_DEFAULTS | dict(config.text_part().fields))
    return assemble(config, replace(later_traits(config), head_norms=True))
