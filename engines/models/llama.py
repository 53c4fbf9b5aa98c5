"""Llama and its kin, such as SmolLM2 and TinyLlama."""

from engines.models.architecture import Architecture
from engines.models.config import Config
from engines.models.traits import Traits
from engines.models.transformer import assemble


def llama(config: Config) -> Architecture:
    bias = config.get("attention_bias", False)
    traits = Traits(
        config.get("hidden_act", "silu"),
        query_key_value_bias=bias,
        output_bias=bias,
        feed_forward_bias=config.get("mlp_bias", False),
    )
    return assemble(config, traits)
