"""The parts that own weights. They hold names and shapes only; the numbers come from `Weights`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from engines.backends.operations import Norm, Projection

Weights = Mapping[str, Any]  # by tensor name, as the backend holds them


@dataclass(frozen=True)
class Fused:
    """A larger matrix in the source, and where a tensor lies in it: from `first_row`, in runs of `run` rows."""

    module: str
    rows: int
    first_row: int
    run: int
    period: int  # rows from the start of one run to that of the next


@dataclass(frozen=True)
class Tensor:
    name: str  # as in the source's files, unless it is fused there
    shape: tuple[int, ...]  # [size] or [rows, columns]
    fused: Fused | None = None
    offset: float = 0.0  # added to the source's numbers
    exact: bool = False  # never quantised
    source_shape: tuple[int, ...] | None = None  # of a vector that has several axes there

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def adapter_name(matrix: str) -> str:
    return f"{matrix}.adapter"


class Part(Protocol):
    def tensors(self) -> Iterator[Tensor]: ...


def tensors_of(*parts: Part | None) -> Iterator[Tensor]:
    return (tensor for part in parts if part for tensor in part.tensors())


@dataclass(frozen=True)
class Linear:
    name: str
    rows: int  # outputs
    columns: int  # inputs
    has_bias: bool = False
    fused: Fused | None = None
    exact: bool = False

    @property
    def matrix(self) -> Tensor:
        return Tensor(f"{self.name}.weight", (self.rows, self.columns), self.fused, exact=self.exact)

    def tensors(self) -> Iterator[Tensor]:
        yield self.matrix
        if self.has_bias:
            yield Tensor(f"{self.name}.bias", (self.rows,), self.fused)

    def bind(self, weights: Weights) -> Projection:
        matrix, bias = f"{self.name}.weight", weights[f"{self.name}.bias"] if self.has_bias else None
        return Projection(weights[matrix], bias, weights.get(adapter_name(matrix)))


@dataclass(frozen=True)
class RmsNorm:
    name: str
    width: int
    epsilon: float
    offset: float = 0.0  # 1 where the model multiplies by 1 + weight
    parameter: str = "weight"  # the end of its tensor's name

    def tensors(self) -> Iterator[Tensor]:
        yield Tensor(f"{self.name}.{self.parameter}", (self.width,), offset=self.offset)

    def bind(self, weights: Weights) -> Norm:
        return Norm(weights[f"{self.name}.{self.parameter}"], self.epsilon)


def bind_optional(norm: RmsNorm | None, weights: Weights) -> Norm | None:
    return norm.bind(weights) if norm else None
