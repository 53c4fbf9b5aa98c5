"""Turns GGUF metadata back into a config.json. What a file leaves out is taken to be as llama.cpp takes it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engines.formats.gguf.header import Header, Value, invalid
from engines.formats.gguf.splitting import splitting_of
from engines.layers.attention import FULL, SLIDING
from engines.layers.delta_net import LINEAR
from engines.models.config import Unsupported

Fields = dict[str, Any]

FREQUENCY_DIVISORS = "rope_freqs.weight"
NEAR_FACTORS, FAR_FACTORS = "rope_factors_short.weight", "rope_factors_long.weight"
OUTER_NAMES = {
    "token_embd.weight": "model.embed_tokens.weight",
    "output_norm.weight": "model.norm.weight",
    "output.weight": "lm_head.weight",
}
_LARGEST_SIZE = 1 << 24
_MOST_BLOCKS = 10_000


@dataclass(frozen=True)
class _Settings:
    """The metadata that is filed under the architecture's name."""

    header: Header
    architecture: str

    def get(self, key: str, default: Value) -> Value:
        return self.header.get(f"{self.architecture}.{key}", default)

    def count(self, key: str, default: int = 0, most: int = _LARGEST_SIZE) -> int:
        """Without a default, the key is required."""
        if not 0 < (value := self.get(key, default)) <= most:
            raise invalid(f"{self.architecture}.{key}")
        return value

    def positive(self, key: str, default: float = 0.0) -> float:
        if (value := self.get(key, default)) <= 0:
            raise invalid(f"{self.architecture}.{key}")
        return value

    @property
    def layers(self) -> int:
        """Without those of the multi-token head, which only drafts."""
        blocks = self.count("block_count", most=_MOST_BLOCKS)
        return blocks - self.get("nextn_predict_layers", 0)

    @property
    def width_per_head(self) -> int:
        return self.count("embedding_length") // self.count("attention.head_count")

    @property
    def head_size(self) -> int:
        return self.count("attention.key_length", self.width_per_head)

    @property
    def trained_context(self) -> int:
        """Before any scaling of positions."""
        return self.count("rope.scaling.original_context_length", self.count("context_length"))

    def layer_types(self, key: str, kind: str, period: int) -> list[str]:
        """`key` marks the layers of this kind in a list. Otherwise the last of each period has full attention."""
        if isinstance(self.header.metadata.get(f"{self.architecture}.{key}"), list):
            marks = self.get(key, list[bool]())[: self.layers]
        else:
            marks = [bool((index + 1) % self.count(key, period)) for index in range(self.layers)]
        if len(marks) != self.layers:
            raise invalid(f"{self.architecture}.{key}")
        return [kind if mark else FULL for mark in marks]


def config_of(header: Header) -> Fields:
    """Refuses what cannot run. The rotary factors, which are tensors, are left out."""
    architecture = header.get("general.architecture", "unknown")
    if architecture not in _FAMILIES:
        raise Unsupported(f"its architecture is {architecture[:80]!r}")
    settings = _Settings(header, architecture)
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


def _positions(settings: _Settings, partial: bool = False, usual_base: float = 10000.0) -> Fields:
    """`partial` says that the family can leave some of a head's channels unturned."""
    fields: Fields = {"rope_type": "default", "rope_theta": settings.positive("rope.freq_base", usual_base)}
    turned = settings.count("rope.dimension_count", settings.head_size, most=settings.head_size)
    if partial:
        fields["partial_rotary_factor"] = turned / settings.head_size
    elif turned != settings.head_size:
        raise Unsupported("it turns only a part of each attention head")
    scaling = settings.get("rope.scaling.type", "linear")
    factor = settings.get("rope.scaling.factor", settings.get("rope.scale_linear", 0.0))
    trained, magnitude = settings.trained_context, settings.positive("rope.scaling.attn_factor", 1.0)
    if FAR_FACTORS in settings.header.tensors:
        scaled = {"original_max_position_embeddings": trained, "factor": settings.count("context_length") / trained}
        return fields | scaled | {"rope_type": "longrope", "attention_factor": magnitude}
    is_plain = magnitude == 1 and not settings.get("rope.scaling.yarn_log_multiplier", 0.0)
    if scaling not in ("none", "linear", "yarn") or not is_plain:
        raise Unsupported(f"it uses an unknown form of the position scaling {scaling[:80]!r}")
    if scaling in ("linear", "yarn") and factor > 0:
        fields |= {"rope_type": scaling, "factor": factor}
    if fields["rope_type"] == "yarn":
        fields |= {
            "original_max_position_embeddings": trained,
            "beta_fast": settings.positive("rope.scaling.yarn_beta_fast", 32.0),
            "beta_slow": settings.positive("rope.scaling.yarn_beta_slow", 1.0),
        }
        # A value below 1 comes from a config's attn_factor, which transformers and llama.cpp both ignore.
        if (magnitude := settings.get("rope.scaling.yarn_attn_factor", 0.0)) >= 1:
            fields["attention_factor"] = magnitude
    return fields


def _plain(settings: _Settings, family: str, partial: bool = False) -> Fields:
    return {
        "model_type": family,
        "head_dim": settings.head_size,
        "num_key_value_heads": settings.count("attention.head_count_kv", settings.count("attention.head_count")),
        "intermediate_size": settings.count("feed_forward_length", settings.get("expert_feed_forward_length", 0)),
        "rope_parameters": _positions(settings, partial),
    }


def _experts(settings: _Settings) -> Fields:
    return {
        "num_experts": settings.count("expert_count"),
        "num_experts_per_tok": settings.count("expert_used_count"),
        "moe_intermediate_size": settings.count("expert_feed_forward_length"),
    }


def _llama(settings: _Settings) -> Fields:
    if not settings.get("expert_count", 0):
        return _plain(settings, "llama") | {"mlp_bias": "blk.0.ffn_down.bias" in settings.header.tensors}
    experts, chosen = settings.count("expert_count"), settings.count("expert_used_count")
    return _plain(settings, "mixtral") | {"num_local_experts": experts, "num_experts_per_tok": chosen}


def _qwen3_5(settings: _Settings, family: str = "qwen3_5_text") -> Fields:
    interval, value_heads = settings.count("full_attention_interval", 4), settings.count("ssm.time_step_rank")
    return _plain(settings, family, partial=True) | {
        "layer_types": settings.layer_types("attention.recurrent_layers", LINEAR, interval),
        "linear_conv_kernel_dim": settings.count("ssm.conv_kernel"),
        "linear_num_key_heads": settings.count("ssm.group_count"),
        "linear_key_head_dim": settings.count("ssm.state_size"),
        "linear_num_value_heads": value_heads,
        "linear_value_head_dim": settings.count("ssm.inner_size") // value_heads,
    }


def _qwen3_5_moe(settings: _Settings) -> Fields:
    shared = {"shared_expert_intermediate_size": settings.count("expert_shared_feed_forward_length")}
    return _qwen3_5(settings, "qwen3_5_moe_text") | _experts(settings) | shared


def _later_gemma(settings: _Settings, family: str, window: int, period: int, layers_of_27b: int) -> Fields:
    """The file lacks the scale of the scores. It follows the head size in every model but the 27B."""
    window = settings.get("attention.sliding_window", window)
    return _plain(settings, family) | {
        "query_pre_attn_scalar": settings.width_per_head if settings.layers == layers_of_27b else settings.head_size,
        "sliding_window": window or None,
        "layer_types": settings.layer_types("attention.sliding_window_pattern", SLIDING, period if window else 1),
    }


def _gemma2(settings: _Settings) -> Fields:
    return _later_gemma(settings, "gemma2", window=4096, period=2, layers_of_27b=46) | {
        "attn_logit_softcapping": settings.get("attn_logit_softcapping", 50.0),
        "final_logit_softcapping": settings.get("final_logit_softcapping", 30.0),
    }


def _gemma3(settings: _Settings) -> Fields:
    near = {"rope_type": "default", "rope_theta": settings.positive("rope.freq_base_swa", 10000.0)}
    return _later_gemma(settings, "gemma3_text", window=0, period=6, layers_of_27b=62) | {
        "final_logit_softcapping": settings.get("final_logit_softcapping", 0.0) or None,
        "rope_parameters": {FULL: _positions(settings, usual_base=1e6), SLIDING: near},
    }


def _phi3(settings: _Settings) -> Fields:
    return _plain(settings, "phi3", partial=True) | {
        "original_max_position_embeddings": settings.trained_context,
        "sliding_window": settings.get("attention.sliding_window", 0) or None,
    }


_FAMILIES: dict[str, Callable[[_Settings], Fields]] = {
    "llama": _llama,
    "qwen2": lambda settings: _plain(settings, "qwen2"),
    "qwen3": lambda settings: _plain(settings, "qwen3"),
    "qwen3moe": lambda settings: _plain(settings, "qwen3_moe") | _experts(settings) | {"norm_topk_prob": True},
    "qwen35": _qwen3_5,
    "qwen35moe": _qwen3_5_moe,
    "gemma": lambda settings: _plain(settings, "gemma"),
    "gemma2": _gemma2,
    "gemma3": _gemma3,
    "phi3": _phi3,
}
