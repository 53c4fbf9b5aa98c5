"""Builds the tokenizer that a GGUF file's metadata describes."""

from collections.abc import Collection
from dataclasses import replace

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from engines.formats.gguf.header import Header, invalid
from engines.formats.gguf.splitting import Splitting, splitting_of
from engines.formats.pieces import Piece, Role, keep_whole, merging_model, numbered, piece_tokenizer

_PREFIX = "tokenizer.ggml"
_SENTENCEPIECE_NUMBERS = {"unknown": 0, "bos": 1, "eos": 2}
_KEEP_SPACES = ("<unk>", "<s>", "<|endoftext|>")  # Phi-3's other whole pieces swallow the white space after them


def token_number(header: Header, role: str) -> int | None:
    """`role` is bos, eos, eot or the like."""
    usual = _SENTENCEPIECE_NUMBERS.get(role, -1) if header.get(f"{_PREFIX}.model", "") == "llama" else -1
    number = header.get(f"{_PREFIX}.{role}_token_id", usual)
    return number if 0 <= number < len(header.items(f"{_PREFIX}.tokens", str)) else None


def build_tokenizer(header: Header, controls: Collection[str]) -> Tokenizer:
    """`controls` are taken to be control tokens whatever the file says, since older converters missed some."""
    pieces = [replace(piece, role=Role.CONTROL) if piece.text in controls else piece for piece in _pieces(header)]
    splitting, has_scores = splitting_of(header), header.get(f"{_PREFIX}.model", "") == "llama"
    if splitting:
        tokenizer = _byte_level(pieces, _merges(header), splitting)
    else:
        if header.get("general.architecture", "") == "phi3":
            pieces = [replace(piece, swallows_spaces=piece.text not in _KEEP_SPACES) for piece in pieces]
        prefix = "always" if header.get(f"{_PREFIX}.add_space_prefix", has_scores) else "never"
        tokenizer = piece_tokenizer(merging_model(pieces, None if has_scores else _merges(header)), pieces, prefix)
    adds_start = header.get(f"{_PREFIX}.add_bos_token", splitting.adds_start if splitting else True)
    start = token_number(header, "bos")
    if start is not None and (adds_start or not (splitting or has_scores)):  # Gemma 4's first files wrongly say no
        tokenizer.post_processor = processors.TemplateProcessing(
            single="start $A", special_tokens=[{"id": "start", "ids": [start], "tokens": [pieces[start].text]}]
        )
    return tokenizer


def _pieces(header: Header) -> list[Piece]:
    texts = header.items(f"{_PREFIX}.tokens", str)
    scores = header.items(f"{_PREFIX}.scores", float, int) or [0.0] * len(texts)
    roles = header.items(f"{_PREFIX}.token_type", int) or [Role.NORMAL] * len(texts)
    if not 0 < len(texts) <= min(len(scores), len(roles)):
        raise invalid(f"{_PREFIX}.tokens")
    # Every number needs a text of its own.
    last = {text: number for number, text in enumerate(texts)}
    return [
        Piece(text if text and last[text] == number else f"[EMPTY_{number}]", scores[number], roles[number])
        for number, text in enumerate(texts)
    ]


def _merges(header: Header) -> list[tuple[str, str]]:
    """Each is two pieces with a space between."""
    if not (merges := header.items(f"{_PREFIX}.merges", str)):
        raise invalid(f"{_PREFIX}.merges")
    halves = ((merge[:1], *merge[1:].partition(" ")) for merge in merges)
    return [(first + left, right) for first, left, _, right in halves]


def _byte_level(pieces: list[Piece], merges: list[tuple[str, str]], splitting: Splitting) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(numbered(pieces), merges, ignore_merges=splitting.whole_words))
    if splitting.composes:
        tokenizer.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    keep_whole(tokenizer, pieces)
    return tokenizer
