"""What a checkpoint says about how it was quantised. Light enough to check before a download."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import product
from pathlib import Path
from typing import Any

from engines.errors import LaminaError
from engines.formats.source import CONFIG_FILE, FRESH_COPY, QUANTISATION_FILES, read_json
from engines.models.config import Config

GPTQ_WIDTHS = (2, 3, 4, 8)
_LAYOUTS = {"gptq": ("gptq", "gptq_v2"), "awq": ("gemm",)}
_WIDTHS = {"gptq": GPTQ_WIDTHS, "awq": (4,)}
_ALIASES = {"w_bit": "bits", "q_group_size": "group_size", "method": "quant_method", "checkpoint_format": "format"}
_METHOD_SIGNS = {"load_in_4bit": "bitsandbytes", "load_in_8bit": "bitsandbytes", "zero_point": "awq"}


class UnreadableQuantisation(LaminaError):
    def __init__(self, kind: str) -> None:
        super().__init__(
            f"Lamina cannot read weights that are quantised as {kind[:60]}. "
            "Choose an unquantised, GGUF, GPTQ, AWQ or EXL2 copy of the model."
        )


class Version(Enum):
    """Of the way that GPTQ stores its zeros."""

    ONE = auto()  # less one
    EARLY_ONE = auto()  # GPTQModel before its release 7, which differs at 3 bits
    TWO = auto()  # as they are


@dataclass(frozen=True)
class Settings:
    """Only what the shapes of the tensors cannot tell. The defaults are those of a checkpoint that says nothing."""

    group_size: int = 0  # of most matrices
    symmetric: bool = True
    version: Version = Version.ONE
    scattered_groups: bool = False


def require_readable(config_fields: Mapping[str, Any]) -> None:
    """Refuses by name a kind of quantisation that config.json names and Lamina cannot read."""
    _checked(_stated_in(config_fields))


def read_settings(folder: Path) -> Settings:
    fields = _stated_in(read_json(folder / CONFIG_FILE))
    for name in reversed(QUANTISATION_FILES):
        if (folder / name).is_file():
            fields |= _without_aliases(read_json(folder / name))
    return _checked(fields)


def _stated_in(config_fields: Mapping[str, Any]) -> dict[str, Any]:
    config = Config(config_fields)
    if config.get("quantization", {}):
        raise UnreadableQuantisation("mlx")
    for place, name in product((config, config.text_part()), ("quantization_config", "compression_config")):
        if place.get(name, {}):
            return _without_aliases(place.fields[name])
    return {}


def _without_aliases(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {_ALIASES.get(name, name): value for name, value in fields.items() if value is not None}


def _checked(fields: Mapping[str, Any]) -> Settings:
    implied = next((method for sign, method in _METHOD_SIGNS.items() if sign in fields), "gptq")
    method = str(fields.get("quant_method", implied)).lower()
    if method == "exl2":
        return Settings()
    if method not in _LAYOUTS:
        raise UnreadableQuantisation(method)
    if variant := _unreadable_variant(method, fields):
        raise UnreadableQuantisation(f"{method.upper()} with {variant}")
    group_size = fields.get("group_size", 0)
    if not isinstance(group_size, int):
        raise LaminaError(f"The model's settings are damaged: group_size must be a whole number. {FRESH_COPY}")
    return Settings(
        group_size=group_size,
        symmetric=bool(fields.get("sym", True)),
        version=_version(fields),
        scattered_groups=bool(fields.get("desc_act")) and not fields.get("static_groups"),
    )


def _version(fields: Mapping[str, Any]) -> Version:
    if str(fields.get("format")).lower() == "gptq_v2":
        return Version.TWO
    return Version.EARLY_ONE if re.search(r"gptqmodel:[0-6]\.", str(fields.get("meta"))) else Version.ONE


def _unreadable_variant(method: str, fields: Mapping[str, Any]) -> str | None:
    for name in ("format", "version") if method == "awq" else ("format",):
        if name in fields and (layout := str(fields[name]).lower()) not in _LAYOUTS[method]:
            return f"the {layout} layout"
    if fields.get("is_marlin_format"):
        return "the marlin layout"
    if fields.get("backend") == "llm-awq":
        return "the llm-awq layout"
    if fields.get("pack_dtype", "int32") != "int32":
        return f"{fields['pack_dtype']} words"
    if fields.get("bits", 4) not in _WIDTHS[method]:
        return f"{fields['bits']} bits"
    return "rotation" if fields.get("rotation") else None
