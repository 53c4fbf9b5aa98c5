"""A small config for each family, and for each of its variants."""

import numpy as np
from transformers import Gemma3Config

from engines.task import Task
from tests.support.models import tiny_config

TOKENS = np.random.default_rng(0).integers(3, 300, 800).tolist()
_MIXED = {"sliding_window": 37, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
_GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 24, **_MIXED}
_GEMMA_3 = {
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "sliding_window_pattern": 2,
    **_GEMMA,
    "layer_types": None,
}
_QWEN_EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 40}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_HYBRID = {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_key_head_dim": 12,
    "linear_num_value_heads": 4,
    "linear_value_head_dim": 10,
}
_GEMMA_4 = {"head_dim": 16, "global_head_dim": 24, "final_logit_softcapping": 3.0, "sliding_window": 37}
_KEYS_AS_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "use_bidirectional_attention": "vision"}
FAMILIES = {
    "mistral": {"sliding_window": 37, "head_dim": 16},
    "mistral without a window": {"sliding_window": None},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen2": {"tie_word_embeddings": True, "sliding_window": 37},
    "qwen2 with windows": {"use_sliding_window": True, "sliding_window": 37, "max_window_layers": 1},
    "qwen3": {"head_dim": 20, "attention_bias": True},
    "qwen3_moe": {"norm_topk_prob": True, "head_dim": 20, **_QWEN_EXPERTS},
    "qwen3_moe partly dense": {
        "mlp_only_layers": [1],
        "use_sliding_window": True,
        "sliding_window": 37,
        **_QWEN_EXPERTS,
    },
    "qwen3_5_text": {**_HYBRID, "attention_bias": True, "layer_types": None, "full_attention_interval": 3},
    "qwen3_5_moe_text": {"shared_expert_intermediate_size": 50, **_HYBRID, **_QWEN_EXPERTS},
    "gemma": {"head_dim": 16, "hidden_act": "gelu"},
    "gemma2": {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0, **_GEMMA},
    "gemma3_text": _GEMMA_3,
    "gemma3 with pictures": _GEMMA_3,
    "gemma4_text": {
        "num_hidden_layers": 6,
        "layer_types": ["sliding_attention", "full_attention"] * 3,
        "num_kv_shared_layers": 3,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 10,
        "vocab_size_per_layer_input": 301,
        "rms_norm_eps": 0.01,
        **_GEMMA_4,
    },
    "gemma4_text with experts": {
        "enable_moe_block": True,
        "num_experts": 7,
        "top_k_experts": 3,
        "moe_intermediate_size": 40,
        "hidden_size_per_layer_input": 0,
        **_KEYS_AS_VALUES,
        **_GEMMA_4,
    },
    "gemma4_unified_text": {"attention_bias": True, "tie_word_embeddings": False, **_KEYS_AS_VALUES, **_GEMMA_4},
    "phi3": {"sliding_window": 37, "partial_rotary_factor": 0.5},
}


def config_of(name):
    if name == "gemma3 with pictures":
        text = tiny_config("gemma3_text", max_position_embeddings=1024, **FAMILIES[name])
        return Gemma3Config(
            text_config=text, vision_config=_VISION | {"image_size": 28, "patch_size": 14}, mm_tokens_per_image=4
        )
    return tiny_config(name.split()[0], max_position_embeddings=1024, **FAMILIES[name])


def read_on(decoder, end, piece):
    """The logits from wherever the decoder is to `end`."""
    pieces = [TOKENS[at : min(end, at + piece)] for at in range(len(decoder.tokens), end, piece)]
    return np.concatenate([decoder.feed(tokens, Task(), keep=len(tokens)).copy() for tokens in pieces])
