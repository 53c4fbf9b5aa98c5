"""Each family against transformers: whole, in pieces, token by token, after a rewind and past its window."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, Gemma3Config

from engines.errors import Cancelled
from engines.formats.index import read_index
from engines.generation.loop import generate
from engines.models.registry import describe
from engines.protocol import Generate, Load, Sampling
from engines.runtime.loading import load
from engines.task import Task
from tests.support.models import oracle, oracle_logits, prepare_here, save_tiny_model, tiny_config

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


@pytest.mark.parametrize("name", FAMILIES)
def test_logits_are_those_of_transformers(name, tmp_path, kernels):
    source = save_tiny_model(tmp_path / "source", config_of(name))
    shards, expected = prepare_here(source, tmp_path / "shards"), oracle_logits(oracle(source), TOKENS)
    before_download = describe(json.loads((source / "config.json").read_text()))
    assert before_download.tensors() == read_index(shards).architecture.tensors()
    for backend in ("cpu", "torch"):
        session = load(Load(str(shards), backend), kernels, Task())
        decoder = session.decoder
        for back_to, end, piece in [(0, 256, 256), (0, 45, 1), (45, 800, 100), (770, 800, 7), (300, 400, 256)]:
            decoder.rewind(back_to)
            start = len(decoder.tokens)
            assert start == back_to or back_to == 300 or decoder.needs_snapshots  # a window has slid past 300
            np.testing.assert_allclose(read_on(decoder, end, piece), expected[start:end], atol=1e-3)
        session.close()


@pytest.mark.parametrize(
    "name", ["gemma3_text", "gemma4_text", "gemma4_text with experts", "qwen3_moe", "qwen3_5_moe_text", "phi3"]
)
def test_quantised_kernels_add_about_as_much_error_as_8_bit_weights_do(name, tmp_path, kernels):
    source = save_tiny_model(tmp_path / "source", config_of(name))
    shards, expected = prepare_here(source, tmp_path / "shards", "best"), oracle_logits(oracle(source), TOKENS[:200])
    errors = {}
    for backend in ("cpu", "torch"):  # torch keeps activations in float32
        session = load(Load(str(shards), backend), kernels, Task())
        errors[backend] = np.median(np.linalg.norm(read_on(session.decoder, 200, 100) - expected, axis=1))
        session.close()
    assert errors["cpu"] < 2 * errors["torch"] < 0.3 * np.linalg.norm(expected[0])


@pytest.mark.parametrize("family", ["qwen3_5", "qwen3_5_moe"])
def test_the_text_part_of_qwen_as_it_is_published(family, tmp_path, kernels):
    """With a picture encoder beside it, and with each layer's experts in two tensors."""
    text = config_of(f"{family}_text")
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 72}
    model = AutoModelForImageTextToText.from_config(
        AutoConfig.for_model(family, text_config=text, vision_config=vision)
    )
    source = save_tiny_model(tmp_path / "source", text)
    plain = oracle(source)
    model.model.language_model.load_state_dict(plain.model.state_dict())
    model.lm_head.load_state_dict(plain.lm_head.state_dict())
    model.save_pretrained(source, save_original_format=False)
    session = load(Load(str(prepare_here(source, tmp_path / "shards"))), kernels, Task())
    expected = oracle_logits(model.eval().requires_grad_(False), TOKENS[:50])
    np.testing.assert_allclose(read_on(session.decoder, 50, 50), expected, atol=1e-3)
    session.close()


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_a_recurrent_model_reuses_its_prompt_through_snapshots_even_after_a_stop(backend, tmp_path, kernels):
    source = save_tiny_model(tmp_path / "source", config_of("qwen3_5_text"))
    session = load(Load(str(prepare_here(source, tmp_path / "shards")), backend), kernels, Task())

    def reply(prompt, task=None):
        request, on_text = Generate(prompt, Sampling(0), max_tokens=8), lambda text: task and task.cancel()
        return generate(session.decoder, session.vocabulary, request, task or Task(), on_text)

    next_turn = TOKENS[:296] + TOKENS[500:520]  # the template has rewritten the last four tokens
    expected = reply(next_turn).token_ids
    session.decoder.rewind(0)
    with pytest.raises(Cancelled):
        reply(TOKENS[:300], Task())
    warm, again = reply(next_turn), reply(next_turn)
    assert (warm.reused_tokens, again.reused_tokens) == (292, 308)
    assert warm.token_ids == again.token_ids == expected
    session.close()


def test_a_window_keeps_no_more_than_its_bill(tmp_path, kernels):
    source = save_tiny_model(tmp_path / "source", family="mistral", sliding_window=37, max_position_embeddings=4096)
    session = load(Load(str(prepare_here(source, tmp_path / "shards"))), kernels, Task())
    held = []
    for _ in range(20):
        session.decoder.feed(TOKENS[:199], Task())
        held.append(sum(block.nbytes for state in session.decoder._states.values() for block in state.blocks))
    assert max(held) == session.summary.bill.cache == 3 * (3 * 256) * 2 * 24 * 4  # layers, tokens, key and value, bytes
    session.close()


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_long_rope_switches_where_transformers_does(backend, tmp_path, kernels):
    scaling = {
        "type": "longrope",
        "short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5],
        "long_factor": [2.0, 3, 5, 8, 13, 21],
    }
    source = save_tiny_model(
        tmp_path / "source", family="phi3", rope_scaling=scaling, original_max_position_embeddings=280
    )
    model, session = (
        oracle(source),
        load(Load(str(prepare_here(source, tmp_path / "shards")), backend), kernels, Task()),
    )
    for length in (275, 300, 20):  # crossing in the reply, beyond from the start, and back
        request = Generate(TOKENS[:length], Sampling(0), max_tokens=10, top_logprobs=1)
        reply = generate(session.decoder, session.vocabulary, request, Task(), lambda text: None)
        for step, [best] in enumerate(reply.top_logprobs):
            logits = oracle_logits(model, TOKENS[:length] + reply.token_ids[:step])[-1]
            expected = torch.from_numpy(logits).log_softmax(0).max(0)
            assert (best.id, best.logprob) == (expected.indices.item(), pytest.approx(expected.values.item(), abs=1e-3))
    session.close()
