"""Tokenizers in the manner of SentencePiece, whose pieces come from a tokenizer.model or a GGUF file."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

_SPACE = "\u2581"
_UNIGRAM, _BPE = 1, 2
_LONGEST_MERGED = 256  # characters


class Role(IntEnum):
    """Numbered as in both formats."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4


@dataclass(frozen=True)
class Piece:
    text: str
    score: float
    role: int
    swallows_spaces: bool = False  # those after it, if it is kept whole


def numbered(pieces: Sequence[Piece]) -> dict[str, int]:
    return {piece.text: number for number, piece in enumerate(pieces)}


def keep_whole(tokenizer: Tokenizer, pieces: Sequence[Piece]) -> None:
    """Has the pieces that are not made by merging found in a text before anything else happens to it."""
    whole = (piece for piece in pieces if piece.role in (Role.UNKNOWN, Role.CONTROL, Role.USER_DEFINED))
    tokenizer.add_tokens(
        [
            AddedToken(p.text, rstrip=p.swallows_spaces, normalized=False, special=p.role != Role.USER_DEFINED)
            for p in whole
        ]
    )


def merging_model(pieces: Sequence[Piece], merges: list[tuple[str, str]] | None = None) -> models.Model:
    """Without `merges`, any two neighbours that spell a piece are merged, the best score first."""
    numbers = numbered(pieces)
    if merges is None:
        merges = [
            (text[:cut], text[cut:])
            for text in (piece.text for piece in sorted(pieces, key=lambda p: -p.score) if piece.role == Role.NORMAL)
            for cut in range(min(len(text), _LONGEST_MERGED) - 1, 0, -1)
            if text[:cut] in numbers and text[cut:] in numbers
        ]
    unknown = next((piece.text for piece in pieces if piece.role == Role.UNKNOWN), None)
    return models.BPE(numbers, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)


def piece_tokenizer(
    model: models.Model, pieces: Sequence[Piece], prefix: str, cleaning: Sequence[normalizers.Normalizer] = ()
) -> Tokenizer:
    """`prefix` says where a space is put in front: "never", "first", or "always", meaning after whole pieces too."""
    tokenizer = Tokenizer(model)
    steps = [*cleaning, *[normalizers.Prepend(_SPACE)] * (prefix == "always"), normalizers.Replace(" ", _SPACE)]
    tokenizer.normalizer = normalizers.Sequence(steps)
    if prefix == "first":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, prefix, split=False)
    strip = [decoders.Strip(" ", left=1)] * (prefix != "never")
    joining = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*joining, *strip])
    keep_whole(tokenizer, pieces)
    return tokenizer


def read_sentencepiece(data: bytes, settings: Mapping[str, Any]) -> tuple[Tokenizer, dict[str, str]]:
    """The tokenizer in a tokenizer.model, and its special tokens. `settings` are those of tokenizer_config.json.

    transformers' own conversion needs two more libraries, and ranks merges by number instead of by score.
    """
    lists = _fields(data)
    pieces = [
        Piece(fields[1].decode(), struct.unpack("<f", fields.get(2, bytes(4)))[0], fields.get(3, Role.NORMAL))
        for fields in map(_record, lists[1])
    ]
    trainer, normaliser = _record(b"".join(lists[2])), _record(b"".join(lists[3]))
    if (kind := trainer.get(3, _UNIGRAM)) not in (_UNIGRAM, _BPE) or not pieces:
        raise ValueError("Not a model of subwords")
    numbers = {"unk_token": trainer.get(40, 0), "bos_token": trainer.get(41, 1), "eos_token": trainer.get(42, 2)}
    scored = [(piece.text, piece.score) for piece in pieces]
    model = merging_model(pieces) if kind == _BPE else models.Unigram(scored, numbers["unk_token"], byte_fallback=True)
    cleaning: list[normalizers.Normalizer] = [normalizers.Precompiled(normaliser[2])] if normaliser.get(2) else []
    if normaliser.get(4, True):  # removes extra spaces
        cleaning.append(normalizers.Replace(Regex(r"\A +| +\z| (?= )"), ""))
    has_prefix = normaliser.get(3, True) and settings.get("add_prefix_space") is not False
    prefix = ("first" if settings.get("legacy") is False else "always") if has_prefix else "never"
    special = {name: pieces[number].text for name, number in numbers.items() if number < len(pieces)}
    return piece_tokenizer(model, pieces, prefix, cleaning), special


def _record(message: bytes) -> dict[int, Any]:
    return {number: values[-1] for number, values in _fields(message).items()}


def _fields(message: bytes) -> dict[int, list[Any]]:
    """Of a protocol buffer, by their numbers in sentencepiece_model.proto. Each value is a whole number, or bytes."""
    fields: dict[int, list[Any]] = defaultdict(list)
    position = 0

    def whole_number() -> int:
        nonlocal position
        value = 0
        for shift in range(0, 70, 7):
            byte, position = message[position], position + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    while position < len(message):
        number, form = divmod(whole_number(), 8)
        if form == 0:
            fields[number].append(whole_number())
            continue
        size = whole_number() if form == 2 else {1: 8, 5: 4}[form]
        position += size
        if position > len(message):
            raise ValueError("Cut short")
        fields[number].append(message[position - size : position])
    return fields
