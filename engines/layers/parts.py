"""The parts that own weights. They hold names and shapes only; the numbers come from `Weights`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from engines.backends.operations import Norm, Projection

Weights = Mapping[str, Any]  # by tensor name, as the backend holds them


@dataclass(frozen=True)
class Tensor:
    name: str  # as in the source's files
    shape: tuple[int, ...]  # [size] or [rows, columns]

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Linear:
    name: str
    rows: int  # outputs
    columns: int  # inputs
    has_bias: bool = False

    @property
    def matrix(self) -> Tensor:
        return Tensor(f"{self.name}.weight", (self.rows, self.columns))

    def tensors(self) -> Iterator[Tensor]:
        yield self.matrix
        if self.has_bias:
            yield Tensor(f"{self.name}.bias", (self.rows,))

    def bind(self, weights: Weights) -> Projection:
        return Projection(*(weights[tensor.name] for tensor in self.tensors()))


@dataclass(frozen=True)
class RmsNorm:
    name: str
    width: int
    epsilon: float

    def tensors(self) -> Iterator[Tensor]:
        yield Tensor(f"{self.name}.weight", (self.width,))

    def bind(self, weights: Weights) -> Norm:
        return Norm(weights[f"{self.name}.weight"], self.epsilon)
