"""Checked access to the metadata that a GGUF file keeps under its architecture's name."""

from dataclasses import dataclass
from typing import Any

from engines.formats.gguf.header import Header, Value, invalid
from engines.layers.attention import FULL

Fields = dict[str, Any]  # as in a config.json

_LARGEST_SIZE = 1 << 24
_MOST_BLOCKS = 10_000


@dataclass(frozen=True)
class Settings:
    header: Header

    @property
    def architecture(self) -> str:
        return self.header.get("general.architecture", "unknown")

    def get(self, key: str, default: Value) -> Value:
        return self.header.get(f"{self.architecture}.{key}", default)

    def count(self, key: str, default: int = 0, most: int = _LARGEST_SIZE) -> int:
        """Without a default, the key is required."""
        if not 0 < (value := self.get(key, default)) <= most:
            raise invalid(f"{self.architecture}.{key}")
        return value

    def positive(self, key: str, default: float = 0.0) -> float:
        if (value := self.get(key, default)) <= 0:
            raise invalid(f"{self.architecture}.{key}")
        return value

    @property
    def blocks(self) -> int:
        return self.count("block_count", most=_MOST_BLOCKS)

    @property
    def layers(self) -> int:
        """Without those of the multi-token head, which only drafts."""
        if not 0 <= (drafting := self.get("nextn_predict_layers", 0)) < self.blocks:
            raise invalid(f"{self.architecture}.nextn_predict_layers")
        return self.blocks - drafting

    @property
    def width_per_head(self) -> int:
        return self.count("embedding_length") // self.count("attention.head_count")

    @property
    def head_size(self) -> int:
        return self.count("attention.key_length", self.width_per_head)

    @property
    def trained_context(self) -> int:
        """Before any scaling of positions."""
        return self.count("rope.scaling.original_context_length", self.count("context_length"))

    def counts(self, key: str) -> list[int]:
        """For each layer."""
        return self._listed(key, int) or [self.count(key)] * self.layers

    def layer_types(self, key: str, kind: str, period: int) -> list[str]:
        """`key` marks the layers of this kind in a list. Otherwise the last of each period has full attention."""
        marks = self._listed(key, bool, int) or [(n + 1) % self.count(key, period) for n in range(self.layers)]
        return [kind if mark else FULL for mark in marks]

    def _listed(self, key: str, *types: type) -> list[int]:
        """A value for each layer, or none if the key does not hold a list."""
        if not isinstance(self.header.metadata.get(name := f"{self.architecture}.{key}"), list):
            return []
        if len(values := self.header.items(name, *types)) < self.layers:
            raise invalid(name)
        return values[: self.layers]
