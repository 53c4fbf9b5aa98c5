"""The files that describe a model in the Hugging Face layout, on disk or on the Hub."""

import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from engines.errors import LaminaError
from engines.formats.text_files import decode_text

CONFIG_FILE = "config.json"
SENTENCEPIECE_FILE = "tokenizer.model"
QUANTISATION_FILES = ("quantize_config.json", "quant_config.json")  # each overrides the next, and the config
_DESCRIPTION_FILES = (
    CONFIG_FILE,
    "generation_config.json",
    *QUANTISATION_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
_TOKENIZERS = (("tokenizer.json",), (SENTENCEPIECE_FILE,), ("vocab.json", "merges.txt"))  # in order of preference
LARGEST_DESCRIPTION_BYTES = 256 << 20  # the largest vocabularies take about 35 MB
FRESH_COPY = "Get a fresh copy of the model."


class MissingWeight(LaminaError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The model's weights are incomplete: {name} is missing. {FRESH_COPY}")


class UnreadWeight(LaminaError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The model has more layers or parts than its config names, such as {name}. {FRESH_COPY}")


def require_small(name: str, size: int) -> None:
    if size > LARGEST_DESCRIPTION_BYTES:
        raise LaminaError(f"The model's {name} is over {LARGEST_DESCRIPTION_BYTES >> 20} MB. {FRESH_COPY}")


def read_bytes(path: Path) -> bytes:
    require_small(path.name, path.stat().st_size)
    return path.read_bytes()


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), f"The model's {path.name}")


def read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise LaminaError(f"The model's {path.name} is not valid JSON. {FRESH_COPY}") from error
    if not isinstance(fields, dict):
        raise LaminaError(f"The model's {path.name} does not hold a JSON object. {FRESH_COPY}")
    return fields


def description_files(present: Collection[str]) -> list[str]:
    for tokenizer in _TOKENIZERS:
        if all(name in present for name in tokenizer):
            return [*(name for name in _DESCRIPTION_FILES if name in present), *tokenizer]
    raise LaminaError("The model has no tokenizer.json or tokenizer.model. Choose a copy of the model that has one.")


def files_in(folder: Path) -> set[str]:
    """Hidden files are left out: macOS writes a ._ twin of each file on drives of other systems."""
    return {path.name for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")}


def fingerprint(facts: Iterable[tuple[object, ...]]) -> str:
    """A short digest of facts about files, which changes when any of them does."""
    return hashlib.sha256(json.dumps(sorted(facts)).encode()).hexdigest()[:20]
