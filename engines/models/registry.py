"""Finds the recipe for a model."""

from collections.abc import Callable, Mapping
from typing import Any

from engines.errors import LaminaError
from engines.models import llama
from engines.models.architecture import Architecture
from engines.models.config import Config, Unsupported

# By the config's model_type: the recipe, and the transformers class whose weights it reads.
_FAMILIES: dict[str, tuple[Callable[[Config], Architecture], str]] = {
    "llama": (llama.describe, "LlamaForCausalLM"),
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
    if fields.get("quantization_config"):
        raise LaminaError("Lamina cannot read weights that are already quantised. Choose the unquantised model.")
    return recipe(config)
