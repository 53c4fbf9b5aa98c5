"""Attention's keys and values, in blocks that are allocated as the text grows."""

from collections.abc import Callable
from typing import Any, Protocol

BLOCK_TOKENS = 256


class LayerState(Protocol):
    """What one position in the layer plan remembers."""

    def reserve(self, length: int) -> None:
        """Make room for `length` tokens in all."""

    def rewind(self, length: int) -> int:
        """Forget all but the first `length` tokens, and return how many are really left.

        That is fewer for a state that can go back only to a snapshot; the rest is then read again.
        """


class KeyValueCache:
    def __init__(self, key_heads: int, head_size: int, new_block: Callable[[int], Any]) -> None:
        """`new_block(index)` makes the backend's zeroed storage for BLOCK_TOKENS tokens."""
        self.key_heads = key_heads
        self.head_size = head_size
        self.blocks: list[Any] = []
        self._new_block = new_block

    def reserve(self, length: int) -> None:
        while len(self.blocks) * BLOCK_TOKENS < length:
            self.blocks.append(self._new_block(len(self.blocks)))

    def rewind(self, length: int) -> int:
        del self.blocks[-(-length // BLOCK_TOKENS) :]
        return length
