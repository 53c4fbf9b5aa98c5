"""Finds and loads transformers' own class for a model. Code that ships with a model is never run."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from engines.errors import LaminaError
from engines.formats.source import CONFIG_FILE, FRESH_COPY, read_json
from engines.models.config import Config, Unsupported

_WRITERS = (modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES)


def class_for(fields: Mapping[str, Any]) -> Any:
    """Needs only config.json, so a model is refused before its weights are fetched."""
    config = Config(fields)
    family, text = config.get("model_type", "unknown"), config.text_part()
    known = [writers[family] for writers in _WRITERS if family in writers]
    if not known or config.get("is_encoder_decoder", False):
        raise Unsupported(f"its architecture is {family[:100]!r}")
    named = config.get("architectures", list[str]()) or known
    if (name := next((name for name in named if name in known), None)) is None:
        raise Unsupported(f"its architecture is {str(named[0])[:100]!r}")
    if text.fields.get("use_bidirectional_attention") in (True, "all"):
        raise Unsupported("it reads text in both directions instead of writing it")
    if fields.get("quantization_config") or text.fields.get("quantization_config"):
        raise LaminaError(f"Lamina runs {family} models only unquantised. Choose the unquantised model.")
    text.count("num_hidden_layers", 1, most=1000)
    model_class = getattr(transformers, name)
    try:
        with torch.device("meta"):
            model_class(model_class.config_class.from_dict(deepcopy(dict(fields))))
    except Exception as error:  # transformers raises a dozen kinds
        raise Unsupported(f"transformers finds its config not valid for {name} ({str(error)[:100].strip()})") from error
    return model_class


def open_model(folder: Path, dtype: torch.dtype | str) -> Any:
    """Raises unless the files hold every weight, each in its shape."""
    transformers.logging.disable_progress_bar()
    model_class = class_for(read_json(folder / CONFIG_FILE))
    try:
        model, report = model_class.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, output_loading_info=True, ignore_mismatched_sizes=True
        )
    except MemoryError:
        raise
    except Exception as error:  # transformers raises a dozen kinds
        raise LaminaError(f"The model's weights or config are not valid. {FRESH_COPY}") from error
    if missing := report["missing_keys"]:
        raise LaminaError(f"The model's weights are incomplete: {min(missing)} is missing. {FRESH_COPY}")
    if mismatched := report["mismatched_keys"]:
        raise LaminaError(f"The model's weights do not match its config at {min(mismatched)[0]}. {FRESH_COPY}")
    layers = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.ModuleList))
    if unread := [name for name in report["unexpected_keys"] if name.startswith(layers) and name.endswith(".weight")]:
        raise LaminaError(
            f"The model has more layers or parts than its config names, such as {min(unread)}. {FRESH_COPY}"
        )
    return model.eval().requires_grad_(False)
