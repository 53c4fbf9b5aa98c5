"""Picks one of the quantisations that a folder or repository offers, by the names of its files."""

import re
from collections.abc import Iterable

_ACCESSORY = re.compile(r"mmproj|(^|/)(mtp-|ggml-vocab-)", re.IGNORECASE)
_TYPE = re.compile(r"(?<![a-z\d])(i?q\d(?:_[a-z\d]{1,3})*|bf16|fp?16|fp?32)(?![a-z\d])", re.IGNORECASE)
_UP_TO_EIGHT_BITS = ("Q5_K_S", "Q5_K_M", "Q5_0", "Q5_1", "Q6_K", "Q8_0")
_FLOATS = ("BF16", "F16", "FP16", "F32", "FP32")
_FOUR_BITS = ("Q4_K_M", "Q4_K", "Q4_K_XL", "Q4_K_L", "Q4_K_S", "IQ4_NL", "IQ4_XS", "Q4_1", "Q4_0")
_FEWER_BITS = ("Q3_K_XL", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K")
_FROM_EIGHT_BITS = (*_UP_TO_EIGHT_BITS[::-1], *_FOUR_BITS)
_PREFERENCES = {
    "small": ("Q4_0", "Q4_K_S", "IQ4_XS", *_FOUR_BITS, *_FEWER_BITS, *_UP_TO_EIGHT_BITS, *_FLOATS),
    "balanced": (*_FOUR_BITS, *_UP_TO_EIGHT_BITS, *_FLOATS, *_FEWER_BITS),
    "best": ("Q8_0", *_FLOATS, *_FROM_EIGHT_BITS, *_FEWER_BITS),
    "original": (*_FLOATS, *_FROM_EIGHT_BITS, *_FEWER_BITS),
}


def best_suited(names: Iterable[str], quality: str) -> list[str]:
    """The files of the type that is nearest to the quality. They may belong to several models."""
    preferences = _PREFERENCES[quality]

    def rank(name: str) -> int:
        kind = ["", *_TYPE.findall(name)][-1].upper()
        return preferences.index(kind) if kind in preferences else len(preferences)

    ranks = {name: rank(name) for name in names if not _is_accessory(name)}
    best = min(ranks.values(), default=0)
    return [name for name in ranks if ranks[name] == best]


def _is_accessory(name: str) -> bool:
    """A model that was quantised with an importance matrix may say so in its name, beside its type."""
    is_quantised = any("q" in kind.lower() for kind in _TYPE.findall(name))
    return bool(_ACCESSORY.search(name)) or ("imatrix" in name.lower() and not is_quantised)
