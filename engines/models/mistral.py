"""Mistral, which may slide a window in every layer, and Mixtral, which adds experts."""

from engines.models.architecture import Architecture
from engines.models.config import Config, Unsupported
from engines.models.traits import ExpertTraits, Traits
from engines.models.transformer import assemble


def mistral(config: Config, experts: ExpertTraits | None = None) -> Architecture:
    if config.get("layer_types", []):
        raise Unsupported("its architecture is 'ministral'")  # as which transformers reads such a config
    return assemble(config, Traits(config.get("hidden_act", "silu"), window_everywhere=True, experts=experts))


def mixtral(config: Config) -> Architecture:
    count, inner = config.count("num_local_experts"), config.count("intermediate_size")
    return mistral(config, ExpertTraits(count, inner, True, module="block_sparse_moe", names=("w1", "w3", "w2")))
