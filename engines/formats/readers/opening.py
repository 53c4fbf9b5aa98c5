"""Chooses how to read a source's files."""

from collections.abc import Sequence
from pathlib import Path

from engines.formats.description import resolve
from engines.formats.gguf.description import resolve_gguf
from engines.formats.gguf.reader import read_gguf
from engines.formats.index import Description
from engines.formats.readers.checkpoints import read_checkpoint
from engines.formats.readers.reader import Reader
from engines.formats.weight_files import is_gguf


def open_description(folder: Path, files: Sequence[str], target: Path) -> Description:
    """Also writes the tokenizer into `target`."""
    return resolve_gguf(folder, files, target) if is_gguf(files[0]) else resolve(folder, target)


def open_reader(folder: Path, files: Sequence[str]) -> Reader:
    return Reader(read_gguf(folder, files) if is_gguf(files[0]) else read_checkpoint(folder, files))
