"""Gemma 4, the text part: Gemma 3's layers with plain norms, and what each size adds to them."""

from dataclasses import replace
from typing import Any

from engines.layers.attention import FULL, SLIDING, Attention
from engines.layers.feed_forward import ExpertsBesideNetwork, GatedFeedForward
from engines.layers.layer_inputs import InputGate, LayerEmbedding
from engines.layers.parts import Linear, Tensor
from engines.models.architecture import Architecture, Layer
from engines.models.config import Config, Unsupported
from engines.models.gemma import later_traits
from engines.models.traits import ExpertTraits, Traits
from engines.models.transformer import Builder, assemble

# A config may leave out whatever equals these.
_DEFAULTS = {
    "vocab_size": 262144,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 30,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131072,
    "sliding_window": 512,
    "hidden_size_per_layer_input": 256,
    "vocab_size_per_layer_input": 262144,
}
_UNIFIED_DEFAULTS = {"max_position_embeddings": 262144, "sliding_window": 1024}
_FULL_EVERY = 6  # layers, unless the config lists their kinds
_KEY_TENSORS = ("k_proj.weight", "k_proj.bias", "v_proj.weight", "v_proj.bias", "k_norm.weight")


def gemma4(config: Config) -> Architecture:
    config = Config(_DEFAULTS | dict(config.text_part().fields))
    kinds = _kinds(config)
    both_ways = config.get("use_bidirectional_attention", "") == "all"  # "vision" concerns pictures alone
    config = config.changed(layer_types=kinds, use_bidirectional_attention=both_ways)
    traits = replace(later_traits(config), norm_offset=0.0, score_scale=1.0, head_norms=True)
    architecture, heads, lenders = assemble(config, traits), _heads(config, kinds), _lenders(config, kinds)
    layers = [_layer(config.changed(**heads[n]), traits, n, lenders.get(n)) for n in range(len(kinds))]
    return replace(
        architecture,
        layers=tuple(layers),
        layer_embedding=_layer_embedding(config, Builder(config, traits)),
        unused=frozenset(f"model.layers.{index}.self_attn.{name}" for index in lenders for name in _KEY_TENSORS),
    )


def gemma4_unified(config: Config) -> Architecture:
    config = Config(_UNIFIED_DEFAULTS | dict(config.text_part().fields))
    return gemma4(config.changed(hidden_size_per_layer_input=0, enable_moe_block=False))


def _kinds(config: Config) -> list[str]:
    """The last layer sees everything, whatever the config says."""
    usual = [SLIDING if (index + 1) % _FULL_EVERY else FULL for index in range(config.layer_count)]
    kinds = config.get("layer_types", usual)
    if len(kinds) != len(usual):
        raise Unsupported("its config.json does not give each layer a kind")
    return [*kinds[:-1], FULL]


def _heads(config: Config, kinds: list[str]) -> list[dict[str, Any]]:
    """The fields in which each layer differs. Published configs have global_ fields, which transformers rewrites."""
    if "per_layer_config" not in config.fields:
        full = {"head_dim": config.count("global_head_dim", 512)}
        if config.get("attention_k_eq_v", False):
            usual = config.count("num_key_value_heads")
            full["num_key_value_heads"] = config.count("num_global_key_value_heads", usual)
        return [full if kind == FULL else {} for kind in kinds]
    listed = Config(
        {key.lstrip("0") or "0": own for key, own in config.get("per_layer_config", dict[str, Any]()).items()}
    )
    heads = [listed.get(str(index), dict[str, Any]()) for index in range(len(kinds))]
    for own, kind in zip(heads, kinds, strict=True):
        if own != heads[kinds.index(kind)] or own.keys() - {"head_dim", "num_key_value_heads"}:
            raise Unsupported("its per_layer_config sets more than the heads of each kind of layer")
    return heads


def _lenders(config: Config, kinds: list[str]) -> dict[int, int]:
    """Each of the last layers borrows from the latest of its kind that has keys of its own."""
    first = max(0, len(kinds) - config.get("num_kv_shared_layers", 0))
    latest = {kind: index for index, kind in enumerate(kinds[:first])}
    if latest.keys() != set(kinds):
        raise Unsupported("some of its layers borrow keys that none of its layers makes")
    return {index: latest[kinds[index]] for index in range(first, len(kinds))}


def _layer_embedding(config: Config, builder: Builder) -> LayerEmbedding | None:
    if not config.get("hidden_size_per_layer_input", 0):
        return None
    size, tokens = config.count("hidden_size_per_layer_input"), config.count("vocab_size_per_layer_input")
    if tokens < config.count("vocab_size"):
        raise Unsupported("some of its tokens have no per-layer embedding")
    return LayerEmbedding(
        Linear("model.embed_tokens_per_layer", tokens, config.layer_count * size),
        Linear("model.per_layer_model_projection", config.layer_count * size, builder.width),
        builder.norm("model.per_layer_projection_norm", size),
    )


def _layer(config: Config, traits: Traits, index: int, lender: int | None) -> Layer:
    if lender is not None and config.get("use_double_wide_mlp", False):
        config = config.changed(intermediate_size=2 * config.count("intermediate_size"))
    builder, name = Builder(config, traits), f"model.layers.{index}"
    attention, dense = builder.mixer(index), builder.feed_forward(index)
    assert isinstance(attention, Attention)
    assert isinstance(dense, GatedFeedForward)
    attention = replace(attention, value_epsilon=attention.norm.epsilon)
    if lender is not None:
        attention = replace(attention, key=None, value=None, key_norm=None, lender=lender)
    elif config.get("attention_k_eq_v", False) and not attention.window:
        attention = replace(attention, value=None)
    input_gate = None
    if size := config.get("hidden_size_per_layer_input", 0):
        input_gate = InputGate(
            Linear(f"{name}.per_layer_input_gate", size, builder.width),
            dense.activation,
            Linear(f"{name}.per_layer_projection", builder.width, size),
            builder.norm(f"{name}.post_per_layer_input_norm"),
        )
    feed_forward = _with_experts(config, builder, name, dense) if config.get("enable_moe_block", False) else dense
    return Layer(attention, feed_forward, input_gate, Tensor(f"{name}.layer_scalar", (1,)))


def _with_experts(config: Config, builder: Builder, layer: str, dense: GatedFeedForward) -> ExpertsBesideNetwork:
    traits = ExpertTraits(config.count("num_experts"), config.count("moe_intermediate_size"), renormalise=True)
    return ExpertsBesideNetwork(
        builder.norm(f"{layer}.pre_feedforward_layernorm_2"),
        Linear(f"{layer}.router.proj", traits.count, builder.width, exact=True),
        builder.experts(layer, traits),
        dense.activation,
        chosen=config.count("top_k_experts", most=traits.count),
        renormalise=traits.renormalise,
        dense=replace(dense, output_norm=builder.norm(f"{layer}.post_feedforward_layernorm_1")),
        router_norm=replace(builder.norm(f"{layer}.router"), parameter="scale"),
        share_scales=Tensor(f"{layer}.router.per_expert_scale", (traits.count,)),
        experts_norm=builder.norm(f"{layer}.post_feedforward_layernorm_2"),
        output_norm=builder.norm(f"{layer}.post_feedforward_layernorm"),
    )
