"""Checked access to a model's config.json, which may come from anywhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engines.errors import LaminaError

MOST_LAYERS = 1000
_LARGEST_SIZE = 1 << 24


class Unsupported(LaminaError):
    def __init__(self, what: str) -> None:
        super().__init__(f"Lamina cannot run this model, because {what}. Choose a model of the Llama family.")


@dataclass(frozen=True)
class Config:
    fields: Mapping[str, Any]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.fields.get(name)
        return default if value is None else value

    def count(self, name: str, default: int | None = None, most: int = _LARGEST_SIZE) -> int:
        value = self.get(name, default)
        if type(value) is not int or not 0 < value <= most:
            raise LaminaError(
                f"The model's config.json is damaged: {name} must be a whole number from 1 to {most:,}. "
                "Get a fresh copy of the model."
            )
        return value
