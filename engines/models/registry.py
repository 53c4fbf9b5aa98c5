"""Finds the recipe for a model."""

from collections.abc import Callable, Mapping
from typing import Any

from engines.models import gemma, gemma4, llama, mistral, phi, qwen, qwen3_5
from engines.models.architecture import Architecture
from engines.models.config import Config, Unsupported

# By the config's model_type: the recipe, and the transformers class whose weights it reads.
_FAMILIES: dict[str, tuple[Callable[[Config], Architecture], str]] = {
    "llama": (llama.llama, "LlamaForCausalLM"),
    "mistral": (mistral.mistral, "MistralForCausalLM"),
    "mixtral": (mistral.mixtral, "MixtralForCausalLM"),
    "qwen2": (qwen.qwen2, "Qwen2ForCausalLM"),
    "qwen3": (qwen.qwen3, "Qwen3ForCausalLM"),
    "qwen3_moe": (qwen.qwen3_moe, "Qwen3MoeForCausalLM"),
    "qwen3_5": (qwen3_5.qwen3_5, "Qwen3_5ForConditionalGeneration"),
    "qwen3_5_text": (qwen3_5.qwen3_5, "Qwen3_5ForCausalLM"),
    "qwen3_5_moe": (qwen3_5.qwen3_5_moe, "Qwen3_5MoeForConditionalGeneration"),
    "qwen3_5_moe_text": (qwen3_5.qwen3_5_moe, "Qwen3_5MoeForCausalLM"),
    "gemma": (gemma.gemma, "GemmaForCausalLM"),
    "gemma2": (gemma.gemma2, "Gemma2ForCausalLM"),
    "gemma3": (gemma.gemma3, "Gemma3ForConditionalGeneration"),
    "gemma3_text": (gemma.gemma3, "Gemma3ForCausalLM"),
    "gemma4": (gemma4.gemma4, "Gemma4ForConditionalGeneration"),
    "gemma4_text": (gemma4.gemma4, "Gemma4ForCausalLM"),
    "gemma4_unified": (gemma4.gemma4_unified, "Gemma4UnifiedForConditionalGeneration"),
    "gemma4_unified_text": (gemma4.gemma4_unified, "Gemma4UnifiedForCausalLM"),
    "phi3": (phi.phi3, "Phi3ForCausalLM"),
}


def describe(fields: Mapping[str, Any]) -> Architecture:
    """Needs only config.json, so a model is refused before its weights are fetched."""
    config = Config(fields)
    family = config.get("model_type", "unknown")
    if family not in _FAMILIES:
        raise Unsupported(f"its architecture is {family!r}")
    recipe, model_class = _FAMILIES[family]
    classes = config.get("architectures", list[str]()) or [model_class]
    if model_class.lower() not in (str(name).lower() for name in classes):
        raise Unsupported(f"its architecture is {classes[0]!r}")
    return recipe(config)


def has_recipe(fields: Mapping[str, Any]) -> bool:
    """A model without one may still run in compatibility mode."""
    try:
        describe(fields)
    except Unsupported:
        return False
    return True
