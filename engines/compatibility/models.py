"""Finds and loads transformers' own class for a model. Code that ships with a model is never run."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from engines.errors import LaminaError
from engines.formats.source import CONFIG_FILE, FRESH_COPY, MissingWeight, UnreadWeight, read_json
from engines.models.config import MOST_LAYERS, Config, Unsupported

_WRITERS = (modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES)


def _class_for(fields: Mapping[str, Any]) -> Any:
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
    text.count("num_hidden_layers", 1, most=MOST_LAYERS)
    return getattr(transformers, name)


def require_runnable(fields: Mapping[str, Any]) -> None:
    """Needs only config.json, so a model is refused before its weights are fetched."""
    model_class = _class_for(fields)
    if fields.get("quantization_config") or Config(fields).text_part().fields.get("quantization_config"):
        raise LaminaError(
            "This model can run only in compatibility mode, which needs unquantised weights. Choose such a copy."
        )
    with TemporaryDirectory() as folder:  # only from a file does transformers read all that it writes
        Path(folder, CONFIG_FILE).write_text(json.dumps(fields), encoding="utf-8")
        try:
            with torch.device("meta"):
                model_class(model_class.config_class.from_pretrained(folder))
        except Exception as error:  # transformers raises a dozen kinds
            raise Unsupported(f"its config is not valid for {model_class.__name__}") from error


def open_model(folder: Path, number_bytes: int) -> Any:
    """Raises unless the files hold every weight, each in its shape."""
    dtype = torch.float32 if number_bytes == 4 else torch.bfloat16
    transformers.logging.disable_progress_bar()
    model_class = _class_for(read_json(folder / CONFIG_FILE))
    try:
        model, report = model_class.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, output_loading_info=True, ignore_mismatched_sizes=True
        )
    except MemoryError:
        raise
    except Exception as error:  # transformers raises a dozen kinds
        raise LaminaError(f"The model's weights or config are not valid. {FRESH_COPY}") from error
    if missing := report["missing_keys"]:
        raise MissingWeight(min(missing))
    if mismatched := report["mismatched_keys"]:
        raise LaminaError(f"The model's weights do not match its config at {min(mismatched)[0]}. {FRESH_COPY}")
    if unread := _unread_layer_weights(model, report["unexpected_keys"]):
        raise UnreadWeight(min(unread))
    return model.eval().requires_grad_(False)


def _unread_layer_weights(model: Any, unexpected: Iterable[str]) -> list[str]:
    """Layers that predict further tokens may follow the model's own, and are rightly left out."""
    text = model.config.get_text_config()
    stacks = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.ModuleList))
    further = range(getattr(text, "num_nextn_predict_layers", None) or 0)[:MOST_LAYERS]
    spare = tuple(f"{stack}{text.num_hidden_layers + number}." for stack in stacks for number in further)
    return [n for n in unexpected if n.startswith(stacks) and not n.startswith(spare) and n.endswith(".weight")]
