"""Qwen2 and 2.5, with biases; Qwen3, with a norm on each head; and Qwen3's mixtures of experts."""

from engines.models.architecture import Architecture
from engines.models.config import Config
from engines.models.traits import ExpertTraits, Traits
from engines.models.transformer import assemble


def qwen2(config: Config) -> Architecture:
    return assemble(config, Traits(config.get("hidden_act", "silu"), query_key_value_bias=True))


def qwen3(config: Config, experts: ExpertTraits | None = None) -> Architecture:
    bias = config.get("attention_bias", False)
    traits = Traits(
        config.get("hidden_act", "silu"),
        query_key_value_bias=bias,
        output_bias=bias,
        head_norms=True,
        window_everywhere=experts is not None and config.get("use_sliding_window", False),
        experts=experts,
    )
    return assemble(config, traits)


def qwen3_moe(config: Config) -> Architecture:
    step, listed = config.count("decoder_sparse_step", 1), config.get("mlp_only_layers", list[int]())
    experts = ExpertTraits(
        count=config.count("num_experts", config.get("num_local_experts", 0)),
        inner=config.count("moe_intermediate_size"),
        renormalise=config.get("norm_topk_prob", False),
        dense_layers=[index for index in range(config.layer_count) if index in listed or (index + 1) % step],
    )
    return qwen3(config, experts)
