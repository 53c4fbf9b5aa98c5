"""The one generation loop, above all backends."""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise

from engines.errors import LaminaError
from engines.formats.packed import Floats
from engines.generation.prompts import encode_prompt
from engines.generation.sampling import Sampler, alternatives
from engines.generation.sequence import TokenSequence
from engines.generation.text import StopFilter, TextStream
from engines.generation.vocabulary import Vocabulary
from engines.protocol import Alternative, Forgot, Generate, Phase, Reply
from engines.task import Task

# The next turn's prompt parts from this one near its end, where templates open the reply. These last
# tokens get a pass of their own, so that a recurrent model has a snapshot from just before them.
_TAIL_TOKENS = 8
_SPACING_TOKENS = 8  # of a text that is continued, which decide how its continuation is spaced


def generate(
    decoder: TokenSequence,
    vocabulary: Vocabulary,
    request: Generate,
    task: Task,
    on_text: Callable[[str], None],
    on_forget: Callable[[Forgot], None] = lambda event: None,
) -> Reply:
    encoded = encode_prompt(request, vocabulary, decoder.context)
    prompt = encoded.tokens
    if not 0 <= min(prompt) <= max(prompt) < decoder.vocabulary:
        raise LaminaError("The prompt holds a token that the model does not know. Its tokenizer may not be its own.")
    if encoded.first_read:
        on_forget(Forgot(encoded.first_read))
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
    stream = TextStream(vocabulary.decode, prompt[-_SPACING_TOKENS:] if encoded.is_continued else ())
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
