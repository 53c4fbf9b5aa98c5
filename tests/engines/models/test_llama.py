"""Whole models, from their files to their logits, against transformers."""

import numpy as np
import pytest
import torch

from engines.errors import LaminaError
from engines.models.registry import describe
from engines.protocol import Load
from engines.runtime.loading import load
from engines.task import Task
from tests.support.models import edit_json, oracle, oracle_logits, prepare_here, save_tiny_model

TOKENS = np.random.default_rng(0).integers(0, 301, 290).tolist()
_SCALED = {"rope_theta": 5000.0, "factor": 4.0, "original_max_position_embeddings": 150}
VARIANTS = {
    "plain": {},
    "tied float16": {"tie_word_embeddings": True, "dtype": torch.float16},
    "biases float32": {"attention_bias": True, "mlp_bias": True, "dtype": torch.float32},
    "own head size": {"head_dim": 20, "num_key_value_heads": 6, "rms_norm_eps": 0.01},
    "linear": {"rope_parameters": {"rope_type": "linear", "rope_theta": 5000.0, "factor": 4.0}},
    "dynamic": {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 5000.0, "factor": 4.0}},
    "llama3": {"rope_parameters": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **_SCALED}},
    "yarn": {"rope_parameters": {"rope_type": "yarn", **_SCALED}},
}


def logits_of(shards, kernels, **options):
    session = load(Load(str(shards), **options), kernels, Task())
    pieces = [TOKENS[:250], TOKENS[250:288], TOKENS[288:289], TOKENS[289:]]
    logits = np.concatenate([session.decoder.feed(piece, Task(), keep=len(piece)).copy() for piece in pieces])
    session.close()
    return logits


@pytest.mark.parametrize("variant", VARIANTS)
def test_original_quality_gives_the_logits_of_transformers(variant, tmp_path, kernels):
    source = save_tiny_model(tmp_path / "source", **VARIANTS[variant])
    shards, expected = prepare_here(source, tmp_path / "shards"), oracle_logits(oracle(source), TOKENS)
    for backend in ("cpu", "torch"):
        np.testing.assert_allclose(logits_of(shards, kernels, backend=backend), expected, atol=2e-4)


def test_a_head_of_its_own_is_used_although_the_config_says_tied(source, tmp_path, kernels):
    edit_json(source / "config.json", tie_word_embeddings=True)
    expected = oracle_logits(oracle(source), TOKENS)
    np.testing.assert_allclose(logits_of(prepare_here(source, tmp_path / "shards"), kernels), expected, atol=2e-4)


def test_each_quality_follows_its_reference_and_each_bit_brings_it_closer(tiny_source, tmp_path, kernels):
    def distance(logits, expected):
        return np.linalg.norm(logits - expected) / np.linalg.norm(expected)

    original, errors = oracle_logits(oracle(tiny_source), TOKENS), []
    for quality in ("small", "balanced", "best"):
        shards = prepare_here(tiny_source, tmp_path / quality, quality)
        logits = logits_of(shards, kernels)
        assert distance(logits, logits_of(shards, kernels, backend="torch")) < 0.05  # from its 8-bit activations
        errors.append(distance(logits, original))
    small, balanced, best = errors
    assert (balanced < 0.7 * small, best < 0.3 * balanced) == (True, True)


def test_a_plan_equals_a_model_that_is_built_in_that_order(tiny_source, tmp_path, kernels):
    model = oracle(tiny_source)
    model.model.layers = torch.nn.ModuleList(model.model.layers[layer] for layer in (2, 0, 1, 0))
    model.config.num_hidden_layers = 4
    ours = logits_of(prepare_here(tiny_source, tmp_path / "shards"), kernels, layers="2,0-1,0")
    np.testing.assert_allclose(ours, oracle_logits(model, TOKENS), atol=2e-4)


VALID = {
    "model_type": "llama",
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "vocab_size": 9,
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "mamba"}, "architecture is 'mamba'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"rope_scaling": {"type": "novel"}}, "novel"),
        ({"num_key_value_heads": 3}, "heads"),
        ({"hidden_size": "8"}, "hidden_size"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"vocab_size": None}, "vocab_size"),
        ({"rope_scaling": "yarn"}, "rope_scaling"),
        ({"rms_norm_eps": "small"}, "rms_norm_eps"),
        ({"architectures": 3}, "architectures"),
    ],
)
def test_what_cannot_run_exactly_is_refused_from_the_config_alone(change, words):
    assert describe(VALID).vocabulary == 9
    with pytest.raises(LaminaError, match=words):
        describe(VALID | change)
