"""Attention's keys and values, in blocks that are allocated as the text grows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

BLOCK_TOKENS = 256  # also the most that one pass adds


class LayerState(Protocol):
    """What one position in the layer plan remembers."""

    def reserve(self, length: int) -> None:
        """Make room for the pass that brings it to `length` tokens."""

    def rewind(self, length: int) -> int:
        """Forget all but the first `length` tokens, and return how many are really left.

        That is fewer for a state that no longer holds what it needs there; the rest is then read again.
        """


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS)


@dataclass(frozen=True)
class CacheShape:
    key_heads: int
    head_size: int
    context: int
    window: int | None = None

    @property
    def block_numbers(self) -> int:
        return 2 * self.key_heads * self.head_size * BLOCK_TOKENS

    @property
    def most_blocks(self) -> int:
        """A window's blocks, one for the pass, and one since neither need start where a block does."""
        return min(blocks_for(self.context), blocks_for(self.window or self.context) + 2)

    def first_block_seen(self, position: int) -> int:
        return max(0, position - self.window + 1) // BLOCK_TOKENS if self.window else 0


class KeyValueCache:
    def __init__(self, shape: CacheShape, new_block: Callable[[int], Any]) -> None:
        """`new_block(index)` makes the backend's zeroed storage for BLOCK_TOKENS tokens."""
        self.shape = shape
        self.first_block = 0  # those before it have slid out of the window
        self.blocks: list[Any] = []
        self._new_block = new_block

    def reserve(self, length: int) -> None:
        while self.blocks and self.first_block < self.shape.first_block_seen(length - BLOCK_TOKENS):
            del self.blocks[0]
            self.first_block += 1
        while (index := self.first_block + len(self.blocks)) < blocks_for(length):
            self.blocks.append(self._new_block(index))

    def rewind(self, length: int) -> int:
        if self.shape.first_block_seen(length) < self.first_block:
            length = self.first_block = 0
        del self.blocks[blocks_for(length) - self.first_block :]
        return length
