"""From a request to the tokens that the model reads, within its context."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from engines.errors import LaminaError, TooLong
from engines.generation.vocabulary import Vocabulary
from engines.protocol import Generate, Message

_MOST_CHARACTERS_PER_TOKEN = 100  # on average; beyond it, a prompt is refused without being tokenized
_REPLY_TOKENS = 1024  # are kept free when turns are left out, or a quarter of the context if that is less


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    is_continued: bool  # the reply goes on from its last word
    first_read: int = 0  # if messages were left out: the place of the first one after them


def encode_prompt(request: Generate, vocabulary: Vocabulary, context: int) -> Prompt:
    given = request.prompt
    messages = [] if isinstance(given, str) else [part for part in given if isinstance(part, Message)]
    if messages:
        prompt = _encode_chat(messages, _starts(messages, context) if request.may_forget else [0], vocabulary, context)
    elif isinstance(given, str):
        _require_few_characters(len(given), context, messages)
        prompt = Prompt(vocabulary.encode_text(given), is_continued=True)
    else:
        prompt = Prompt([part for part in given if isinstance(part, int)], is_continued=False)
    if not prompt.tokens:
        raise LaminaError("The prompt is empty. Write something for the model to continue.")
    if len(prompt.tokens) >= context:
        raise _too_long(f"{len(prompt.tokens):,} tokens", context, [] if request.may_forget else messages)
    return prompt


def _starts(messages: Sequence[Message], context: int) -> list[int]:
    """Where reading may start, latest first: about every quarter of a context, and at the last question.

    They depend only on what lies before them, so several turns in a row start at the same place and share a cache.
    """
    questions = [place for place, message in enumerate(messages) if message.role == "user"]
    offsets = list(accumulate((len(message.content) + 20 for message in messages), initial=0))  # 20: a turn's marks
    first_in_stretch = {offsets[place] // context: place for place in reversed(questions)}
    return sorted({*first_in_stretch.values(), *questions[-1:]} - set(questions[:1]) | {0}, reverse=True)


def _encode_chat(messages: Sequence[Message], starts: Sequence[int], vocabulary: Vocabulary, context: int) -> Prompt:
    """Goes back as far as leaves room for a reply. The instructions always stay."""
    room, best = context - min(_REPLY_TOKENS, context // 4), None
    for start in starts:
        kept = [message for place, message in enumerate(messages) if place >= start or message.role == "system"]
        try:
            _require_few_characters(sum(len(message.content) for message in kept), context, kept)
        except TooLong:
            if best:
                break
            raise
        tokens = vocabulary.encode_chat(kept)
        if best and len(tokens) > room:
            break
        best = Prompt(tokens, messages[-1].role == "assistant", start)
    assert best
    return best


def _require_few_characters(characters: int, context: int, messages: Sequence[Message]) -> None:
    if characters > context * _MOST_CHARACTERS_PER_TOKEN:
        raise _too_long(f"{characters:,} characters", context, messages)


def _too_long(length: str, context: int, messages: Sequence[Message]) -> TooLong:
    earlier = sum(len(message.content) for message in messages[:-1])
    history_is_to_blame = len(messages) > 2 and earlier > len(messages[-1].content)
    what, remedy = ("chat", "Start a new chat.") if history_is_to_blame else ("prompt", "Write a shorter message.")
    return TooLong(
        f"This {what} is too long: it has {length}, and the model's context holds {context:,} tokens "
        f"(pieces of words), the reply included. {remedy}"
    )
