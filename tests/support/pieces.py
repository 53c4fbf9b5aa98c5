"""Small tokenizers that SentencePiece itself trains, and is the oracle for."""

import io
from pathlib import Path

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

TEXTS = ["Hello, world", " the  dog\n\n\ttested   ", "naïve ﬁsh 模型 🦙 1234", "import json"]
AS_LLAMA = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
}


def train(**options):
    model, lines = io.BytesIO(), Path(io.__file__).read_text().splitlines()
    size = 450 if options.get("byte_fallback") else 250
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=size, minloglevel=2, num_threads=1, **options
    )
    return SentencePieceProcessor(model_proto=model.getvalue())
