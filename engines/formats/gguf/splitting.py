"""How byte-level tokenizers cut text into words. A GGUF file holds only a name for that."""

from dataclasses import dataclass

from engines.formats.gguf.header import Header
from engines.models.config import Unsupported

PIECE_MODELS = ("llama", "gemma4")  # in the manner of SentencePiece, which cuts nothing


@dataclass(frozen=True)
class Splitting:
    patterns: tuple[str, ...]  # applied one after the other
    whole_words: bool = False  # a word in the vocabulary is one token, whatever the merges say
    composes: bool = False  # Unicode's NFC comes first
    adds_start: bool = False  # unless the file says otherwise


_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT_2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
# DeepSeek's classes of characters. Its letters are those with a case, but for some scripts.
_UNLISTED = "\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8a\u2d00-\u2d2d\ua790-\ua7ff\uab30-\uab6f"
_CASED = rf"[\p{{LC}}&&[^{_UNLISTED}\x{{10570}}-\x{{105bc}}\x{{10d50}}-\x{{10d85}}\x{{16e40}}-\x{{1dfff}}]]"
_MARKS = "[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]"
_EASTERN = "[\u0800-\u9fa5\uac00-\ud7ff]+"


def _by_letters(number: str, letter: str = r"\p{L}") -> str:
    return rf"{_ENDINGS}|{_LEAD}[{letter}]+|{number}| ?[^\s{letter}\p{{N}}]+[\r\n]*|{_SPACES}"


def _by_case(number: str, ending: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


_SPLITTINGS = {
    name: splitting
    for names, splitting in {
        "llama-bpe llama3 llama-v3 falcon3 pixtral": Splitting((_by_letters(_DIGITS),), True, adds_start=True),
        "dbrx smaug-bpe": Splitting((_by_letters(_DIGITS),)),
        "qwen2 deepseek-r1-qwen": Splitting((_by_letters(_DIGIT),), composes=True),
        "qwen35": Splitting((_by_letters(_DIGIT, r"\p{L}\p{M}"),)),
        "tekken": Splitting((_by_case(_DIGIT),), True, adds_start=True),
        "gpt-4o": Splitting((_by_case(_DIGITS, f"{_ENDINGS}?"),)),
        "gpt-2": Splitting((_GPT_2,)),
        "smollm starcoder refact": Splitting((_DIGIT, _GPT_2)),
        "deepseek-coder": Splitting((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _EASTERN, _DIGIT)),
        "deepseek-llm": Splitting((r"[\r\n]", rf"\s?{_CASED}+", rf"\s?{_MARKS}+", r"\s+\z", _EASTERN, r"\p{N}+")),
    }.items()
    for name in names.split()
}


def splitting_of(header: Header) -> Splitting | None:
    """None for the `PIECE_MODELS`. Refuses a tokenizer that Lamina cannot reproduce."""
    model = header.get("tokenizer.ggml.model", "none")
    if model in PIECE_MODELS:
        return None
    if model != "gpt2":
        raise Unsupported(f"its tokenizer is of the kind {model[:80]!r}")
    name = header.get("tokenizer.ggml.pre", "default")
    if name == "default":  # files from before May 2024
        if header.get("general.architecture", "") == "qwen2":
            name = "qwen2"
        elif "<|start_header_id|>" in header.items("tokenizer.ggml.tokens", str):
            name = "llama-bpe"
        else:
            raise Unsupported("its file is too old to say how its tokenizer splits text")
    if name not in _SPLITTINGS:
        raise Unsupported(f"its tokenizer splits text in the manner {name[:80]!r}")
    return _SPLITTINGS[name]
