"""What the generation loop needs of a model."""

from collections.abc import Sequence
from typing import Protocol

from engines.formats.codes import Floats
from engines.protocol import Adapter
from engines.task import Task


class TokenSequence(Protocol):
    """Some tokens, and what a model remembers of them."""

    tokens: list[int]
    context: int  # the most tokens that it can hold
    vocabulary: int  # the number of logits
    pass_tokens: int  # the most that one `feed` takes

    @property
    def needs_snapshots(self) -> bool:
        """If so, it can go back only to where one of its last passes of several tokens began."""

    def adapt(self, adapters: Sequence[Adapter]) -> None:
        """A change of adapters makes it forget all tokens. If one is refused, the old ones stay."""

    def expect(self, length: int) -> None:
        """Say how long the text is about to be. A model with long rope forgets it all when that crosses its limit."""

    def feed(self, tokens: Sequence[int], task: Task, keep: int = 1) -> Floats:
        """Read tokens, and return logits [keep, vocabulary] for the last `keep` of them.

        The logits are valid until the model's next pass. If the task is stopped, the sequence rewinds.
        """

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens, or more if some layer cannot stop there."""

    def close(self) -> None: ...
