"""Page-aligned memory that goes straight back to the system when it is dropped."""

import contextlib
import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def allocate(size: int, huge_pages: bool = True) -> NDArray[np.uint8]:
    """`size` zeroed bytes, which take up memory only once they are written.

    Huge pages spare a stream of weights the address translation that small pages cost every 4 KB.
    """
    if sys.platform == "win32":
        pages = mmap.mmap(-1, max(size, 1))
    else:
        pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if huge_pages and sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel built without them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)[:size]


def address_of(array: NDArray[Any]) -> int:
    return array.ctypes.data
