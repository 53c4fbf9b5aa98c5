import random

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from engines.generation.text import StopFilter, TextStream
from tests.support.models import tiny_tokenizer


def sentencepiece_style():
    """Marks spaces, drops the first, and spells unknown characters in bytes, as Llama 2's does."""
    pieces = ["▁", *"abc", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, [], byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def streamed(tokenizer, tokens, preceding=()):
    stream = TextStream(tokenizer.decode, preceding)
    return [*map(stream.push, tokens), stream.finish()]


@pytest.mark.parametrize("tokenizer", [tiny_tokenizer(), sentencepiece_style()], ids=["bytes", "sentencepiece"])
def test_characters_arrive_whole_and_at_once(tokenizer):
    chance = random.Random(0)
    for _ in range(200):
        text = "a" + "".join(chance.choices(["a", " ", " b", "é", "リンゴ", "🙂", "👩‍👩‍👧", "\n"], k=12))
        pieces = streamed(tokenizer, tokenizer.encode(text).ids)
        assert ("".join(pieces), pieces[-1]) == (text, "")


def test_any_tokens_stream_as_they_decode():
    chance, tokenizer = random.Random(0), tiny_tokenizer()
    for _ in range(300):
        tokens = chance.choices(range(300), k=20)
        assert "".join(streamed(tokenizer, tokens)) == tokenizer.decode(tokens)


def test_a_continuation_keeps_its_leading_space():
    tokenizer = sentencepiece_style()
    assert "".join(streamed(tokenizer, tokenizer.encode("b").ids, tokenizer.encode("a").ids)) == " b"


def test_stops_cut_at_the_same_place_however_the_text_arrives():
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(chance.choices("abc", k=12))
        stops = ["".join(chance.choices("abc", k=chance.randint(2, 4))) for _ in range(2)]
        ends = [
            (end, stop)
            for end in range(13)
            for stop in sorted(stops, key=len, reverse=True)
            if text[:end].endswith(stop)
        ]
        expected = text[: ends[0][0] - len(ends[0][1])] if ends else text
        cut, size = StopFilter(stops), chance.randint(1, 6)
        assert "".join(cut.push(text[at : at + size]) for at in range(0, 12, size)) + cut.finish() == expected
        assert cut.stopped == bool(ends)


def test_text_is_held_back_only_while_it_could_become_a_stop():
    cut = StopFilter(["END"])
    assert [cut.push(piece) for piece in ("the E", "N", "d", " x")] == ["the ", "", "ENd", " x"]
