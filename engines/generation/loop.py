"""The one generation loop, above all backends."""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise

from engines.errors import LaminaError, TooLong
from engines.formats.packed import Floats
from engines.generation.sampling import Sampler, alternatives
from engines.generation.sequence import TokenSequence
from engines.generation.text import StopFilter, TextStream
from engines.generation.vocabulary import Vocabulary
from engines.protocol import Alternative, Generate, Message, Phase, Reply
from engines.task import Task

_MOST_CHARACTERS_PER_TOKEN = 100  # on average; beyond it, a prompt is refused without being tokenized
# The next turn's prompt parts from this one near its end, where templates open the reply. These last
# tokens get a pass of their own, so that a recurrent model has a snapshot from just before them.
_TAIL_TOKENS = 8
_SPACING_TOKENS = 8  # of plain text, which decide how its continuation is spaced


def generate(
    decoder: TokenSequence, vocabulary: Vocabulary, request: Generate, task: Task, on_text: Callable[[str], None]
) -> Reply:
    prompt = _encode(request, vocabulary, decoder)
    decoder.adapt(request.adapters)
    decoder.expect(len(prompt))
    decoder.rewind(_shared_length(decoder.tokens, prompt[:-1]))  # the last token is always read, for its logits
    reused = len(decoder.tokens)
    started = time.perf_counter()
    logits = _read(decoder, prompt[reused:], task)
    prompt_done = time.perf_counter()

    room = decoder.context - len(prompt)
    limit = min(request.max_tokens or room, room)
    sample, stops = Sampler(request.sampling), StopFilter(request.stop)
    stream = TextStream(vocabulary.decode, prompt[-_SPACING_TOKENS:] if isinstance(request.prompt, str) else ())
    tokens: list[int] = []
    pieces: list[str] = []
    top_logprobs: list[list[Alternative]] = []

    def publish(text: str) -> None:
        if text:
            pieces.append(text)
            on_text(text)

    while not (ended := (token := sample(logits)) in vocabulary.end_tokens and not request.ignore_end):
        tokens.append(token)
        if request.top_logprobs:
            top_logprobs.append(alternatives(logits, request.top_logprobs))
        publish(stops.push(stream.push(token)))
        if stops.stopped or len(tokens) == limit:
            break
        decoder.expect(len(prompt) + len(tokens))
        logits = decoder.feed([token], task)[0] if decoder.tokens else _read(decoder, prompt + tokens, task)
    publish(stops.push(stream.finish()) + stops.finish())

    return Reply(
        text="".join(pieces),
        token_ids=tokens,
        finish_reason="stop" if ended or stops.stopped else "length",
        prompt_tokens=len(prompt),
        reused_tokens=reused,
        prompt_tokens_per_second=(len(prompt) - reused) / (prompt_done - started),
        # The first token came with the prompt, so only the passes after it count.
        reply_tokens_per_second=(len(decoder.tokens) - len(prompt)) / (time.perf_counter() - prompt_done),
        top_logprobs=top_logprobs,
    )


def _encode(request: Generate, vocabulary: Vocabulary, decoder: TokenSequence) -> list[int]:
    prompt, context = request.prompt, decoder.context
    messages = [] if isinstance(prompt, str) else [part for part in prompt if isinstance(part, Message)]
    characters = len(prompt) if isinstance(prompt, str) else sum(len(message.content) for message in messages)
    if characters > context * _MOST_CHARACTERS_PER_TOKEN:
        raise _too_long(f"{characters:,} characters", context, messages)
    if isinstance(prompt, str):
        tokens = vocabulary.encode_text(prompt)
    else:
        tokens = vocabulary.encode_chat(messages) if messages else [part for part in prompt if isinstance(part, int)]
    if not tokens:
        raise LaminaError("The prompt is empty. Write something for the model to continue.")
    if len(tokens) >= context:
        raise _too_long(f"{len(tokens):,} tokens", context, messages)
    if not 0 <= min(tokens) <= max(tokens) < decoder.vocabulary:
        raise LaminaError("The prompt holds a token that the model does not know. Its tokenizer may not be its own.")
    return tokens


def _too_long(length: str, context: int, messages: Sequence[Message]) -> TooLong:
    earlier = sum(len(message.content) for message in messages[:-1])
    history_is_to_blame = len(messages) > 2 and earlier > len(messages[-1].content)
    what, remedy = ("chat", "Start a new chat.") if history_is_to_blame else ("prompt", "Write a shorter message.")
    return TooLong(
        f"This {what} is too long: it has {length}, and the model's context holds {context:,} tokens "
        f"(pieces of words), the reply included. {remedy}"
    )


def _shared_length(known: Sequence[int], wanted: Sequence[int]) -> int:
    pairs = zip(known, wanted, strict=False)
    return next((at for at, (old, new) in enumerate(pairs) if old != new), min(len(known), len(wanted)))


def _read(decoder: TokenSequence, tokens: Sequence[int], task: Task) -> Floats:
    """Logits [vocabulary] after the last token. Pieces that were read before a Stop stay in the cache."""
    tail = max(0, len(tokens) - _TAIL_TOKENS) if decoder.needs_snapshots else len(tokens)
    for start, end in pairwise(sorted({*range(0, tail, decoder.pass_tokens), tail, len(tokens)})):
        task.report(Phase.READING, start, len(tokens))
        logits: Floats = decoder.feed(tokens[start:end], task)[0]
    return logits
