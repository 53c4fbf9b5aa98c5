"""How far each quality strays from the original: the mean KL divergence of its next-token odds on a text.

    python -m benchmarks.fidelity MODEL TEXT_FILE

As in llama-perplexity, the text is cut into chunks of 512 tokens and the second half of each is scored.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.cli.terminal import foreground_task
from app.core.home import Home, open_home
from app.core.installer import Installer
from app.core.library import Library
from engines.formats.qualities import QUALITIES
from engines.generation.sampling import log_probabilities
from engines.protocol import Load
from engines.runtime.loading import load
from engines.task import Task

_HALF_CHUNK = 256


def score(home: Home, model: str, quality: str, text: str, chunks: int) -> tuple[NDArray[np.float32], int]:
    """Log probabilities [scored tokens, vocabulary], and the bytes of the prepared files."""
    with foreground_task() as task:
        folder = Installer(Library(home)).ready(model, task, quality)
        session = load(Load(str(folder)), home.kernels, task)
    tokens, scored = session.vocabulary.encode_text(text)[: chunks * 2 * _HALF_CHUNK], []
    for first, second in np.reshape(tokens, (chunks, 2, _HALF_CHUNK)).tolist():
        session.decoder.rewind(0)
        session.decoder.feed(first, Task())
        scored.append(log_probabilities(session.decoder.feed(second, Task(), keep=_HALF_CHUNK)[:-1]).astype(np.float32))
    session.close()
    return np.concatenate(scored), sum(file.stat().st_size for file in folder.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--chunks", type=int, default=6)
    options, home = parser.parse_args(), open_home()
    text = options.text.read_text(encoding="utf-8")
    original, _ = score(home, options.model, "original", text, options.chunks)
    print("Quality     On disk  KL divergence  Same likeliest token")
    for quality in (name for name in QUALITIES if name != "original"):
        ours, size = score(home, options.model, quality, text, options.chunks)
        divergence = (np.exp(original) * (original - ours)).sum(axis=1).mean()
        agreement = (original.argmax(axis=1) == ours.argmax(axis=1)).mean()
        print(f"{quality:8} {size / 1e6:7.1f} MB  {divergence:13.4f}  {agreement:20.1%}")


if __name__ == "__main__":
    main()
