"""Turns GGUF metadata back into a config.json. What a file leaves out is taken to be as llama.cpp takes it."""

from collections.abc import Callable

from engines.formats.gguf.header import Header, invalid
from engines.formats.gguf.positions import (
    FAR_FACTORS,
    FREQUENCY_DIVISORS,
    NEAR_FACTORS,
    positions_of,
    sliding_positions_of,
)
from engines.formats.gguf.settings import Fields, Settings
from engines.formats.gguf.splitting import splitting_of
from engines.layers.attention import FULL, SLIDING
from engines.layers.delta_net import LINEAR
from engines.models.config import Unsupported

OUTER_NAMES = {
    "token_embd.weight": "model.embed_tokens.weight",
    "output_norm.weight": "model.norm.weight",
    "output.weight": "lm_head.weight",
    "per_layer_token_embd.weight": "model.embed_tokens_per_layer.weight",
    "per_layer_model_proj.weight": "model.per_layer_model_projection.weight",
    "per_layer_proj_norm.weight": "model.per_layer_projection_norm.weight",
}


def config_of(header: Header) -> Fields:
    """Refuses what cannot run. The rotary factors, which are tensors, are left out."""
    settings = Settings(header)
    if (architecture := settings.architecture) not in _FAMILIES:
        raise Unsupported(f"its architecture is {architecture[:80]!r}")
    if (purpose := header.get("general.type", "model")) != "model":
        raise Unsupported(f"its file holds no model, and is of the type {purpose[:80]!r}")
    if settings.get("pooling_type", 0) or not settings.get("attention.causal", True):
        raise Unsupported("it is made for comparing texts instead of writing them")
    for name in sorted(header.tensors.keys() - {*OUTER_NAMES, FREQUENCY_DIVISORS, NEAR_FACTORS, FAR_FACTORS}):
        if not name.startswith("blk."):
            raise Unsupported(f"its file has a part that Lamina does not know, {name[:80]!r}")
    splitting_of(header)
    if not (embedding := header.tensors.get("token_embd.weight")):
        raise invalid("token_embd.weight")
    return {
        "vocab_size": embedding.shape[0],
        "hidden_size": settings.count("embedding_length"),
        "num_hidden_layers": settings.layers,
        "num_attention_heads": settings.count("attention.head_count"),
        "max_position_embeddings": settings.count("context_length"),
        "rms_norm_eps": settings.positive("attention.layer_norm_rms_epsilon"),
        "tie_word_embeddings": "output.weight" not in header.tensors,
        "attention_bias": "blk.0.attn_output.bias" in header.tensors,
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id")),
        **_FAMILIES[architecture](settings),
    }


def _plain(settings: Settings, family: str, partial: bool = False) -> Fields:
    return {
        "model_type": family,
        "head_dim": settings.head_size,
        "num_key_value_heads": settings.count("attention.head_count_kv", settings.count("attention.head_count")),
        "intermediate_size": settings.count("feed_forward_length", settings.get("expert_feed_forward_length", 0)),
        "rope_parameters": positions_of(settings, partial),
    }


def _experts(settings: Settings, chosen: str = "num_experts_per_tok") -> Fields:
    return {
        "num_experts": settings.count("expert_count"),
        chosen: settings.count("expert_used_count"),
        "moe_intermediate_size": settings.count("expert_feed_forward_length"),
    }


def _llama(settings: Settings) -> Fields:
    if not settings.get("expert_count", 0):
        return _plain(settings, "llama") | {"mlp_bias": "blk.0.ffn_down.bias" in settings.header.tensors}
    experts, chosen = settings.count("expert_count"), settings.count("expert_used_count")
    return _plain(settings, "mixtral") | {"num_local_experts": experts, "num_experts_per_tok": chosen}


def _qwen3_5(settings: Settings, family: str = "qwen3_5_text") -> Fields:
    interval, value_heads = settings.count("full_attention_interval", 4), settings.count("ssm.time_step_rank")
    return _plain(settings, family, partial=True) | {
        "layer_types": settings.layer_types("attention.recurrent_layers", LINEAR, interval),
        "linear_conv_kernel_dim": settings.count("ssm.conv_kernel"),
        "linear_num_key_heads": settings.count("ssm.group_count"),
        "linear_key_head_dim": settings.count("ssm.state_size"),
        "linear_num_value_heads": value_heads,
        "linear_value_head_dim": settings.count("ssm.inner_size") // value_heads,
    }


def _qwen3_5_moe(settings: Settings) -> Fields:
    shared = {"shared_expert_intermediate_size": settings.count("expert_shared_feed_forward_length")}
    return _qwen3_5(settings, "qwen3_5_moe_text") | _experts(settings) | shared


def _later_gemma(settings: Settings, family: str, window: int, period: int, layers_of_27b: int) -> Fields:
    """The file lacks the scale of the scores. It follows the head size in every model but the 27B."""
    window = settings.get("attention.sliding_window", window)
    return _plain(settings, family) | {
        "query_pre_attn_scalar": settings.width_per_head if settings.layers == layers_of_27b else settings.head_size,
        "sliding_window": window or None,
        "layer_types": settings.layer_types("attention.sliding_window_pattern", SLIDING, period if window else 1),
    }


def _gemma2(settings: Settings) -> Fields:
    return _later_gemma(settings, "gemma2", window=4096, period=2, layers_of_27b=46) | {
        "attn_logit_softcapping": settings.get("attn_logit_softcapping", 50.0),
        "final_logit_softcapping": settings.get("final_logit_softcapping", 30.0),
    }


def _gemma3(settings: Settings) -> Fields:
    return _later_gemma(settings, "gemma3_text", window=0, period=6, layers_of_27b=62) | {
        "final_logit_softcapping": settings.get("final_logit_softcapping", 0.0) or None,
        "rope_parameters": {FULL: positions_of(settings, usual_base=1e6), SLIDING: sliding_positions_of(settings)},
    }


def _gemma4(settings: Settings) -> Fields:
    kinds = settings.layer_types("attention.sliding_window_pattern", SLIDING, period=6)
    if kinds[-1:] != [FULL] or FREQUENCY_DIVISORS not in settings.header.tensors:
        raise Unsupported("its layers do not attend as those of Gemma 4 do")
    first_full, inner = kinds.index(FULL), settings.counts("feed_forward_length")
    key_heads = dict(zip(kinds, settings.counts("attention.head_count_kv"), strict=True))
    values = {f"blk.{first_full}.attn_{name}.weight" for name in ("v", "qkv")}
    fields = {
        "model_type": "gemma4_text",
        "layer_types": kinds,
        "sliding_window": settings.count("attention.sliding_window"),
        "head_dim": settings.count("attention.key_length_swa"),
        "global_head_dim": settings.head_size,
        "num_key_value_heads": key_heads[kinds[0]],
        "num_global_key_value_heads": key_heads[FULL],
        "attention_k_eq_v": values.isdisjoint(settings.header.tensors),
        "num_kv_shared_layers": settings.get("attention.shared_kv_layers", 0),
        "intermediate_size": inner[0],
        "use_double_wide_mlp": inner[-1] != inner[0],
        "hidden_size_per_layer_input": settings.get("embedding_length_per_layer_input", 0),
        "vocab_size_per_layer_input": settings.header.tensors["token_embd.weight"].shape[0],
        "final_logit_softcapping": settings.get("final_logit_softcapping", 0.0) or None,
        "rope_parameters": {FULL: positions_of(settings), SLIDING: sliding_positions_of(settings)},
    }
    if settings.get("expert_count", 0):
        fields |= _experts(settings, chosen="top_k_experts") | {"enable_moe_block": True}
    return fields


def _phi3(settings: Settings) -> Fields:
    return _plain(settings, "phi3", partial=True) | {
        "original_max_position_embeddings": settings.trained_context,
        "sliding_window": settings.get("attention.sliding_window", 0) or None,
    }


_FAMILIES: dict[str, Callable[[Settings], Fields]] = {
    "llama": _llama,
    "qwen2": lambda settings: _plain(settings, "qwen2"),
    "qwen3": lambda settings: _plain(settings, "qwen3"),
    "qwen3moe": lambda settings: _plain(settings, "qwen3_moe") | _experts(settings) | {"norm_topk_prob": True},
    "qwen35": _qwen3_5,
    "qwen35moe": _qwen3_5_moe,
    "gemma": lambda settings: _plain(settings, "gemma"),
    "gemma2": _gemma2,
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "phi3": _phi3,
}
