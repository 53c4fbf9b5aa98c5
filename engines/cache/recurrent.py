"""The memory of a recurrent layer. It has one size at any length, and goes back only to a snapshot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engines.formats.encodings import PANEL_ROWS, round_up

SNAPSHOTS = 3


@dataclass(frozen=True)
class DeltaShape:
    key_heads: int
    key_size: int
    value_heads: int
    value_size: int
    taps: int  # of the convolution

    @property
    def channels(self) -> int:
        """Queries, keys and values, side by side."""
        return 2 * self.key_heads * self.key_size + self.value_heads * self.value_size

    @property
    def matrix_numbers(self) -> int:
        """Of each value head's [key size, value size] matrix, with its rows padded for vector units."""
        return self.key_size * round_up(self.value_size, PANEL_ROWS)

    @property
    def numbers(self) -> int:
        """The heads' matrices, and then the convolution's last inputs [taps - 1, channels]."""
        return self.value_heads * self.matrix_numbers + (self.taps - 1) * self.channels


class RecurrentState:
    """Takes a snapshot before each pass of several tokens, and keeps the latest few."""

    def __init__(self, shape: DeltaShape, zeros: Callable[[int], Any]) -> None:
        """`zeros(count)` makes the backend's float32 storage."""
        self.shape = shape
        self.memory = zeros(shape.numbers)  # passes change it in place
        self._zeros = zeros
        self._length = 0
        self._snapshots: dict[int, Any] = {}  # by length, shortest first

    def reserve(self, length: int) -> None:
        if 0 < self._length < length - 1 and self._length not in self._snapshots:
            is_full = len(self._snapshots) == SNAPSHOTS
            snapshot = self._snapshots.pop(min(self._snapshots)) if is_full else self._zeros(self.shape.numbers)
            snapshot[:] = self.memory
            self._snapshots[self._length] = snapshot
        self._length = length

    def rewind(self, length: int) -> int:
        if length < self._length:
            self._snapshots = {at: snapshot for at, snapshot in self._snapshots.items() if at <= length}
            self._length = max(self._snapshots, default=0)
            self.memory[:] = self._snapshots.get(self._length, 0)
        return self._length
