"""Compiles kernels once and finds them on disk from then on."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba

from engines.backends.cpu.kernels import SIGNATURE, Kernel
from engines.cache import key_values
from engines.formats import encodings
from engines.protocol import Phase
from engines.task import Task

log = logging.getLogger(__name__)


def _source_digest() -> str:
    """Numba notices a change only in the file that defines a kernel, not in the files that generate it."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(encodings.__file__), Path(key_values.__file__)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


class Compiler:
    def __init__(self, cache_root: Path) -> None:
        self._folder = cache_root / _source_digest()
        self._compiled: dict[str, Any] = {}

    def build(self, kernels: Sequence[Kernel], task: Task) -> None:
        for done, kernel in enumerate(kernels):
            if kernel.name in self._compiled:
                continue
            folder = self._folder / kernel.name
            if not folder.exists():
                task.report(Phase.COMPILING, done, len(kernels))
            try:
                self._compiled[kernel.name] = _compile(kernel, folder)
            except Exception:
                log.exception("The cached kernel %s is unusable; compiling it again", kernel.name)
                shutil.rmtree(folder, ignore_errors=True)
                self._compiled[kernel.name] = _compile(kernel, folder)

    def address(self, kernel: Kernel) -> int:
        return int(self._compiled[kernel.name].address)


def _compile(kernel: Kernel, folder: Path) -> Any:
    numba.config.CACHE_DIR = str(folder)
    kernel.function.__qualname__ = kernel.name
    return numba.cfunc(SIGNATURE, cache=True, error_model="numpy")(kernel.function)
