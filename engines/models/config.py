"""Checked access to a model's config.json, which may come from anywhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from engines.errors import LaminaError
from engines.formats.source import FRESH_COPY

MOST_LAYERS = 1000
MOST_EXPERTS = 50_000  # over all layers
_LARGEST_SIZE = 1 << 24

Value = TypeVar("Value")


class Unsupported(LaminaError):
    def __init__(self, what: str) -> None:
        super().__init__(f"Lamina cannot run this model, because {what}. Choose another.")


@dataclass(frozen=True)
class Config:
    fields: Mapping[str, Any]

    def get(self, name: str, default: Value) -> Value:
        """The field must be of the default's type."""
        value = self.fields.get(name)
        if value is None:
            return default
        if not isinstance(value, (int, float) if isinstance(default, float) else type(default)):
            raise _damaged(name, f"of the type {type(default).__name__}")
        return cast(Value, value)

    @property
    def layer_count(self) -> int:
        return self.count("num_hidden_layers", most=MOST_LAYERS)

    def changed(self, **fields: Any) -> "Config":
        return Config({**self.fields, **fields})

    def text_part(self) -> "Config":
        """Of a model that also sees pictures; of any other, all of it."""
        tied = {name: value for name, value in self.fields.items() if name == "tie_word_embeddings"}
        return Config({**(self.get("text_config", {}) or self.fields), **tied})

    def count(self, name: str, default: int = 0, most: int = _LARGEST_SIZE) -> int:
        """Without a default, the field is required."""
        if not 0 < (value := self.get(name, default)) <= most:
            raise _damaged(name, f"a whole number from 1 to {most:,}")
        return value


def _damaged(name: str, expected: str) -> LaminaError:
    return LaminaError(f"The model's config.json is damaged: {name} must be {expected}. {FRESH_COPY}")
