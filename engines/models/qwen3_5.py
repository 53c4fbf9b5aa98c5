"""Qwen3.5 and 3.6: mostly gated DeltaNet layers, with gated attention between. The text part only."""

from engines.cache.recurrent import DeltaShape
from engines.layers.attention import FULL
from engines.layers.delta_net import LINEAR
from engines.models.architecture import Architecture
from engines.models.config import Config, Unsupported
from engines.models.traits import ExpertTraits, Traits
from engines.models.transformer import assemble


def qwen3_5(config: Config, experts: ExpertTraits | None = None) -> Architecture:
    config = config.text_part()
    if not config.get("layer_types", []):
        interval = config.count("full_attention_interval", 4)
        kinds = [LINEAR if (index + 1) % interval else FULL for index in range(config.layer_count)]
        config = config.changed(layer_types=kinds)
    sizes = ("num_key_heads", "key_head_dim", "num_value_heads", "value_head_dim", "conv_kernel_dim")
    shape = DeltaShape(*(config.count(f"linear_{size}") for size in sizes))
    if shape.value_heads % shape.key_heads:
        raise Unsupported("its attention heads do not divide evenly")
    if (activation := config.get("hidden_act", "silu")) != "silu":  # the convolution has it too
        raise Unsupported(f"it uses the activation {activation!r}")
    bias = config.get("attention_bias", False)
    traits = Traits(
        activation,
        query_key_value_bias=bias,
        output_bias=bias,
        head_norms=True,
        gated_attention=True,
        norm_offset=1.0,
        delta_net=shape,
        experts=experts,
    )
    return assemble(config, traits)


def qwen3_5_moe(config: Config) -> Architecture:
    count = config.text_part().count
    inner, shared = count("moe_intermediate_size"), count("shared_expert_intermediate_size")
    return qwen3_5(config, ExpertTraits(count("num_experts"), inner, renormalise=True, shared_inner=shared))
