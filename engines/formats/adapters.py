"""Reads LoRA adapters in PEFT's format, and joins several into one pair of thin matrices for each projection."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import regex

from engines.errors import LaminaError
from engines.formats import source
from engines.formats.codes import Floats
from engines.formats.encodings import ENCODINGS
from engines.formats.packed import PackedMatrix, pack_floats
from engines.formats.readers.arrays import Array, list_arrays
from engines.formats.readers.checkpoints import TEXT_PART
from engines.formats.readers.reader import Reader
from engines.layers.feed_forward import MixtureOfExperts
from engines.layers.parts import Tensor, tensors_of
from engines.models.architecture import Architecture
from engines.protocol import Adapter

_CONFIG_FILE = "adapter_config.json"
_WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_PREFIX = "base_model.model."
_OF_THE_TEXT_MODEL = ("model.layers.", "model.embed_tokens", "model.norm", "model.per_layer", "lm_head")
_MOST_RANK = 4096
_PATTERN_SECONDS = 1.0
# Settings under which an adapter computes something other than weight + scale * B @ A.
_VARIANTS = (
    *("use_dora", "use_qalora", "use_bdlora", "alora_invocation_tokens", "arrow_config", "kasa_config"),
    *("layer_replication", "target_parameters", "fan_in_fan_out"),
)
_CHANGES_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga", "astra")  # ways to initialise

Pair = tuple[Floats, Floats]  # [rank, columns] and [rows, rank]


def files_of(adapter: Adapter) -> tuple[Path, Path]:
    """Its config and its weights. The path names their folder, or either of them."""
    path = Path(adapter.path)
    folder = path.parent if path.is_file() else path
    named = [path] if path.is_file() and path.name != _CONFIG_FILE else [folder / name for name in _WEIGHT_FILES]
    weights = next((file for file in named if file.is_file()), None)
    if not (weights and (folder / _CONFIG_FILE).is_file()):
        raise LaminaError(f"{path} is not an adapter. Choose a folder with {_CONFIG_FILE} and {_WEIGHT_FILES[0]}.")
    return folder / _CONFIG_FILE, weights


def read_adapters(
    adapters: Sequence[Adapter], architecture: Architecture
) -> dict[str, tuple[PackedMatrix, PackedMatrix]]:
    """By the name of the matrix that they add to."""
    found: defaultdict[str, list[Pair]] = defaultdict(list)
    for adapter in adapters:
        for name, (inward, outward) in _read(adapter, architecture):
            found[name].append((inward, outward * np.float32(adapter.strength)))
    return {
        name: (_packed(np.vstack([pair[0] for pair in pairs])), _packed(np.hstack([pair[1] for pair in pairs])))
        for name, pairs in found.items()
    }


def _packed(weights: Floats) -> PackedMatrix:
    return PackedMatrix(len(weights), weights.shape[1], (pack_floats(weights, ENCODINGS["float32"]),))


def _read(adapter: Adapter, architecture: Architecture) -> Iterator[tuple[str, Pair]]:
    config_file, weight_file = files_of(adapter)
    settings, title = source.read_json(config_file), config_file.parent.name
    if variant := _variant(settings):
        raise LaminaError(f"The adapter {title} is not plain LoRA: it uses {variant[:60]}. Merge it into its model.")
    arrays = {name.removeprefix(_PREFIX).replace(TEXT_PART, ""): a for name, a in list_arrays(weight_file).items()}
    unread = {name for name in arrays if name.startswith(_OF_THE_TEXT_MODEL)}
    used = set[str]()
    for matrix, alias in _projections(architecture).items():
        module = alias.fused.module if alias.fused else alias.name.removesuffix(".weight")
        names = inward, outward = f"{module}.lora_A.weight", f"{module}.lora_B.weight"
        if not set(names) <= arrays.keys():
            continue
        rank, rows = math.prod(arrays[inward].shape[:1]), alias.fused.rows if alias.fused else alias.shape[0]
        shapes = {inward: (rank, alias.shape[1]), outward: (rows, rank), f"{module}.base_layer.weight": alias.shape}
        if not 0 < rank <= _MOST_RANK or any(arrays[n].shape != shape for n, shape in shapes.items() if n in arrays):
            raise _for_another_model(title, f"its {module} has another shape")
        used |= shapes.keys()  # PEFT saves a copy of a head that it adapts
        scale = _alpha(settings, module, title) / (math.sqrt(rank) if settings.get("use_rslora") else rank)
        first = _rows_of(arrays[inward], Tensor(inward, shapes[inward]))
        yield matrix.name, (first, _rows_of(arrays[outward], replace(alias, shape=(alias.shape[0], rank))) * scale)
    if unread - used:
        raise LaminaError(
            f"Lamina cannot apply {min(unread - used)} from the adapter {title}. "
            "Check that it was made for this model, or merge it into its model."
        )
    if not used:
        raise _for_another_model(title, "none of its weights belongs to this one")


def _projections(architecture: Architecture) -> dict[Tensor, Tensor]:
    """The matrices that take an adapter, each with the name that PEFT knows it by."""
    mixtures = (each.feed_forward for each in architecture.layers if isinstance(each.feed_forward, MixtureOfExperts))
    excluded = {*architecture.tables, *(tensor for mixture in mixtures for tensor in tensors_of(*mixture.experts))}
    head = architecture.head.matrix
    others = {tensor: tensor for tensor in architecture.tensors() if tensor.is_matrix and tensor not in excluded}
    return others | {head: replace(head, name="lm_head.weight")}


def _rows_of(array: Array, part: Tensor) -> Floats:
    """All of the array, or the rows that a fused matrix has in it."""
    holder = f"{part.fused.module}.weight" if part.fused else part.name
    return Reader({holder: array}).floats(part, 0, part.shape[0])


def _variant(settings: Mapping[str, Any]) -> str | None:
    kind, start = str(settings.get("peft_type", "LORA")), str(settings.get("init_lora_weights"))
    if kind.upper() != "LORA":
        return kind
    if start.lower().startswith(_CHANGES_THE_BASE):
        return start
    return next((name for name in _VARIANTS if settings.get(name)), None)


def _alpha(settings: Mapping[str, Any], module: str, title: str) -> float:
    """A pattern is a regular expression for the last parts of a module's name."""
    with suppress(regex.error, TimeoutError, TypeError, AttributeError, OverflowError):
        alpha = settings.get("lora_alpha", 8)
        for pattern, special in reversed((settings.get("alpha_pattern") or {}).items()):  # the first match counts
            if regex.fullmatch(rf"(.*\.)?({pattern.replace(TEXT_PART, '')})", module, timeout=_PATTERN_SECONDS):
                alpha = special
        if math.isfinite(alpha):
            return float(alpha)
    raise LaminaError(f"The adapter {title} has an invalid lora_alpha or alpha_pattern. Get a fresh copy of it.")


def _for_another_model(title: str, sign: str) -> LaminaError:
    return LaminaError(f"The adapter {title} was made for another model: {sign}. Choose the model that it names.")
