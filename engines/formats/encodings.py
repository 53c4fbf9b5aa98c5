"""The description of the packed weight format, from which packers and kernels are generated.

A matrix is bytes of shape [blocks, groups, group_bytes]. A block is 16 rows, interleaved so that one
vector lane belongs to one row and a product needs no horizontal sum. A group is 32 columns.

Floats:    a group is [32 columns, 16 rows].
Integers:  a group is one or more bit planes, lowest bits first, then 16 float16 scales; a weight is
           scale * (code - zero). The 32 columns form 8 steps of 4. A plane is lines of
           [16 rows, 4 columns] bytes, and each byte holds the fields of 8 / width consecutive steps.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

BLOCK_ROWS = 16
PANEL_ROWS = 64  # rows are padded to whole panels, which every register tile divides
GROUP_COLUMNS = 32
STEP_COLUMNS = 4
STEPS = GROUP_COLUMNS // STEP_COLUMNS
LINE_BYTES = BLOCK_ROWS * STEP_COLUMNS


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@dataclass(frozen=True)
class Field:
    """`width` bits, found at bit `shift` of each byte in a line, that belong at bit `place` of a code."""

    line: int
    shift: int
    width: int
    place: int


@dataclass(frozen=True)
class Encoding:
    name: str
    bits: int

    @property
    def is_integer(self) -> bool:
        return self.name.startswith("int")

    @property
    def zero(self) -> int:
        """The code that stands for 0.0; 0 for floats."""
        return 1 << (self.bits - 1) if self.is_integer else 0

    @property
    def code_bytes(self) -> int:
        return self.bits * LINE_BYTES

    @property
    def group_bytes(self) -> int:
        return self.code_bytes + (2 * BLOCK_ROWS if self.is_integer else 0)

    def fields(self, step: int) -> Iterator[Field]:
        """Where the codes of a step lie. A plane of width w takes w lines, so it starts at line `place`."""
        place = 0
        for width in (8, 4, 2, 1):
            if self.bits & width:
                line, slot = divmod(step, 8 // width)
                yield Field(place + line, slot * width, width, place)
                place += width

    def packed_shape(self, rows: int, columns: int) -> tuple[int, int, int]:
        groups = round_up(columns, GROUP_COLUMNS) // GROUP_COLUMNS
        return round_up(rows, PANEL_ROWS) // BLOCK_ROWS, groups, self.group_bytes


ENCODINGS = {
    encoding.name: encoding
    for encoding in (
        *(Encoding(f"int{bits}", bits) for bits in range(2, 9)),
        Encoding("float16", 16),
        Encoding("bfloat16", 16),
        Encoding("float32", 32),
    )
}


def stored_bytes(shape: tuple[int, ...], encoding: Encoding) -> int:
    """Of a packed matrix [rows, columns], or of a plain vector [size]."""
    return math.prod(encoding.packed_shape(*shape)) if len(shape) == 2 else shape[0] * encoding.bits // 8
