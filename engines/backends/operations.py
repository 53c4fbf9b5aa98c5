"""The contract between model recipes and backends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # the window reads recipes to size models, and should not pay for NumPy
    from engines.cache.key_values import KeyValueCache
    from engines.formats.packed import Floats, PackedMatrix
    from engines.layers.rotary import Rotary
    from engines.task import Task

# Opaque to recipes: each backend has its own.
Activations = Any  # [tokens, width]
Weights = Any


@dataclass(frozen=True, eq=False)
class Projection:
    matrix: Weights
    bias: Weights | None = None


@dataclass(frozen=True, eq=False)
class Norm:
    """Root-mean-square normalisation."""

    weight: Weights
    epsilon: float


class Operations(Protocol):
    """A backend may run these at once, or record them and run them later, so recipes never look at values.

    An operation that returns an updated `hidden` may have overwritten the one it was given.
    """

    def project(self, x: Activations, norm: Norm, projections: Sequence[Projection]) -> list[Activations]:
        """Each projection of norm(x)."""

    def attend(
        self, queries: Activations, keys: Activations, values: Activations, rotary: Rotary, cache: Any, scale: float
    ) -> Activations:
        """Rotate queries and keys, append keys and values to the backend's `cache`, and attend causally."""

    def add_projection(self, hidden: Activations, x: Activations, projection: Projection, scale: float) -> Activations:
        """hidden + scale * projection(x)"""

    def add_gated(
        self, hidden: Activations, gate: Activations, up: Activations, down: Projection, scale: float
    ) -> Activations:
        """hidden + scale * down(silu(gate) * up)"""

    def last(self, x: Activations, tokens: int) -> Activations:
        """The last rows of x."""


Forward = Callable[[Operations, Activations], Activations]


class Pass(Protocol):
    def __call__(self, hidden: Floats, position: int, task: Task) -> Floats:
        """Run on `hidden` [tokens, width], whose first token is at `position`.

        The result is valid until the backend's next pass. Raises Cancelled if the task is stopped.
        """


class Backend(Protocol):
    name: str

    def matrix(self, packed: PackedMatrix) -> Weights: ...

    def vector(self, values: Floats) -> Weights: ...

    def key_value_cache(self, key_heads: int, head_size: int, context: int) -> KeyValueCache: ...

    def build_pass(self, forward: Forward, tokens: int, width: int) -> Pass:
        """A reusable pass over exactly `tokens` tokens."""

    def close(self) -> None: ...
