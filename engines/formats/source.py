"""Which files make up a model in the Hugging Face layout, on disk or on the Hub."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from engines.errors import LaminaError
from engines.formats.text_files import decode_text

CONFIG_FILE = "config.json"
WEIGHT_INDEX_FILE = "model.safetensors.index.json"
_SINGLE_WEIGHT_FILE = "model.safetensors"
_PART = re.compile(r"-\d+-of-\d+\.safetensors$")
_DESCRIPTION_FILES = (
    CONFIG_FILE,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
LARGEST_DESCRIPTION_BYTES = 256 << 20  # the largest vocabularies take about 35 MB
FRESH_COPY = "Get a fresh copy of the model."


def require_small(name: str, size: int) -> None:
    if size > LARGEST_DESCRIPTION_BYTES:
        raise LaminaError(f"The model's {name} is over {LARGEST_DESCRIPTION_BYTES >> 20} MB. {FRESH_COPY}")


def read_text(path: Path) -> str:
    require_small(path.name, path.stat().st_size)
    return decode_text(path.read_bytes(), f"The model's {path.name}")


def read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise LaminaError(f"The model's {path.name} is not valid JSON. {FRESH_COPY}") from error
    if not isinstance(fields, dict):
        raise LaminaError(f"The model's {path.name} does not hold a JSON object. {FRESH_COPY}")
    return fields


def require_config(present: Collection[str]) -> None:
    if CONFIG_FILE not in present:
        if any(name.lower().endswith(".gguf") for name in present):
            raise LaminaError("Lamina cannot read GGUF files. Choose the model's safetensors version.")
        raise LaminaError(f"This is not a model that Lamina can read: it has no {CONFIG_FILE}. Check the location.")


def read_config(present: Collection[str], fetch: Callable[[str], Path]) -> dict[str, Any]:
    """`present` names the source's files, and `fetch` gives a local path for one of them."""
    require_config(present)
    return read_json(fetch(CONFIG_FILE))


def description_files(present: Collection[str]) -> list[str]:
    if "tokenizer.json" not in present:
        raise LaminaError("The model has no tokenizer.json. Choose a copy of the model that has one.")
    return [name for name in _DESCRIPTION_FILES if name in present]


def may_be_needed(name: str) -> bool:
    return name in (*_DESCRIPTION_FILES, WEIGHT_INDEX_FILE) or _holds_weights(name)


def _holds_weights(name: str) -> bool:
    return name.lower().endswith(".safetensors")


def weight_files(present: Collection[str], fetch: Callable[[str], Path], chosen: str | None = None) -> list[str]:
    """`chosen` picks one model among several in a folder. Any part of a split model stands for all of it."""
    if chosen is not None:
        if chosen not in present:
            raise LaminaError(f"The model has no file named {chosen}. Check the name.")
        if not _holds_weights(chosen):
            raise LaminaError(f"Lamina cannot read {chosen} as weights. Choose a safetensors file, or its folder.")
        if not _PART.search(chosen):
            return [chosen]
        present = [name for name in present if name == WEIGHT_INDEX_FILE or _PART.search(name)]
    if _SINGLE_WEIGHT_FILE in present:
        return [_SINGLE_WEIGHT_FILE]
    if WEIGHT_INDEX_FILE in present:
        places = read_json(fetch(WEIGHT_INDEX_FILE)).get("weight_map")
        names = sorted({str(name) for name in places.values()}) if isinstance(places, dict) else []
    else:
        names = sorted(name for name in present if _holds_weights(name))
    if not names:
        raise LaminaError("The model has no weights in the safetensors format. Choose a copy that has them.")
    for name in names:
        if name not in present:
            raise LaminaError(f"The model's weight file {name} is missing. {FRESH_COPY}")
    return names


def files_in(folder: Path) -> set[str]:
    """Hidden files are left out: macOS writes a ._ twin of each file on drives of other systems."""
    return {path.name for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")}


def fingerprint(facts: Iterable[tuple[object, ...]]) -> str:
    """A short digest of facts about files, which changes when any of them does."""
    return hashlib.sha256(json.dumps(sorted(facts)).encode()).hexdigest()[:20]
