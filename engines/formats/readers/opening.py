"""Chooses the reader for a source's files."""

from collections.abc import Sequence
from pathlib import Path

from engines.formats.readers.checkpoints import read_checkpoint
from engines.formats.readers.reader import Reader


def open_reader(folder: Path, files: Sequence[str]) -> Reader:
    return Reader(read_checkpoint(folder, files))
