"""Generates the register tiles of a matrix product from an encoding and an instruction set.

Each output is summed over the columns in the same order in every tile, so a token's result does not
depend on how many tokens share its pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from engines.backends.cpu.emitter import F32, I32, I64, Emitter, Value, Variable
from engines.backends.cpu.instructions import InstructionSet, Tile, load_floats
from engines.formats.encodings import (
    BLOCK_ROWS,
    GROUP_COLUMNS,
    LINE_BYTES,
    PANEL_ROWS,
    STEP_COLUMNS,
    STEPS,
    Encoding,
)

# Integer weights meet activations quantised in groups: 32 signed bytes and two terms. These are the
# bytes' float32 scale, and the int32 -zero * sum(bytes), which takes the weights' zero point out of a dot.
LARGEST_INPUT = 127
TERM_BYTES = 8
INPUT_GROUP_BYTES = GROUP_COLUMNS + TERM_BYTES

CACHE_LINE_BYTES = 64
PREFETCH_BYTES = 2304

Cell = tuple[int, int]  # token, vector of rows


@dataclass(frozen=True)
class Rows:
    """A pointer to the first of several equally spaced rows."""

    start: Value
    stride: Value  # bytes

    def __getitem__(self, index: Value | int) -> Value:
        return self.start + self.stride * index


@dataclass(frozen=True)
class Results:
    """Where sums go: out = residual + scale * (sum + bias)."""

    bias: Value
    residual: Rows
    scale: Value
    out: Rows

    def store(self, token: Value, at: Value, sums: Value) -> None:
        """`at` is in bytes from the start of the token's row."""
        total = sums + (self.bias + at).load(sums.kind)
        (self.out[token] + at).store(total.multiply_add(self.scale, (self.residual[token] + at).load(sums.kind)))


def load_codes(isa: InstructionSet, encoding: Encoding, lines: Value, step: int, bits: range) -> Value:
    """The chosen bits of a step's codes, as four bytes a lane."""
    codes = lines.code.constant(isa.words, 0)
    for field in encoding.fields(step):
        low, high = max(field.place, bits.start), min(field.place + field.width, bits.stop)
        if low < high:
            line = (lines + field.line * LINE_BYTES).load(isa.words)
            down = field.shift - field.place + bits.start
            mask = ((1 << (high - low)) - 1) << (low - bits.start)
            codes |= (line >> down if down >= 0 else line << -down) & (0x01010101 * mask)
    return codes


def add_scaled_dot(total: Variable, dot: Value, input_scale: Value, weight_scales: Value) -> None:
    """The only place where an integer product is rounded, so all kernels agree to the last bit."""
    total.set((dot.convert("sitofp", F32) * input_scale).multiply_add(weight_scales, total.get()))


def prefetch_step(encoding: Encoding, group: Value, step: int) -> None:
    """A step's share of the lines ahead. Asked for all at once, they would stall the arithmetic behind them."""
    for line in range(0, encoding.span_bytes, CACHE_LINE_BYTES):
        if line * STEPS // encoding.span_bytes == step:
            (group + (PREFETCH_BYTES + line)).prefetch()


@dataclass(frozen=True)
class Panel:
    """Four blocks of weights, which need not be neighbours, times any number of tokens."""

    code: Emitter
    isa: InstructionSet
    encoding: Encoding
    blocks: Rows
    block_outputs: Value  # bytes from the outputs of one of the blocks to those of the next
    column_stride: Value  # bytes; floats only
    columns: Value
    inputs: Rows
    results: Results

    def emit(self, tokens: Value) -> None:
        done = self.code.constant(I64, 0)
        for tile in self.isa.integer_tiles if self.encoding.is_integer else self.isa.float_tiles:
            end = done + (tokens - done) // tile.tokens * tile.tokens
            with (
                self.code.loop(done, end, tile.tokens) as token,
                self.code.loop(0, PANEL_ROWS, tile.vectors * self.isa.lanes) as row,
            ):
                self._emit_tile(tile, token, row)
            done = end

    def _emit_tile(self, tile: Tile, token: Value, row: Value) -> None:
        floats, lanes = self.isa.floats, self.isa.lanes
        cells = list(product(range(tile.tokens), range(tile.vectors)))
        totals = {cell: Variable(self.code.constant(floats, 0.0)) for cell in cells}
        inputs = [self.inputs[token + t] for t in range(tile.tokens)]
        # Each vector of rows is a block and the first of its lanes there.
        places = [divmod(vector * lanes, BLOCK_ROWS) for vector in range(tile.vectors)]
        vectors = [(self.blocks[row // BLOCK_ROWS + block], lane) for block, lane in places]
        (self._sum_integers if self.encoding.is_integer else self._sum_floats)(vectors, inputs, totals)
        for t, vector in cells:
            block, lane = places[vector]
            at = (row // BLOCK_ROWS + block) * self.block_outputs + 4 * lane
            self.results.store(token + t, at, totals[t, vector].get())

    def _sum_floats(self, vectors: list[tuple[Value, int]], inputs: list[Value], totals: dict[Cell, Variable]) -> None:
        with self.code.loop(0, self.columns) as column:
            weights = []
            for block, lane in vectors:
                address = block + column * self.column_stride + lane * self.encoding.bits // 8
                weights.append(load_floats(address, self.encoding.name, self.isa.lanes))
                if lane == 0:
                    (address + PREFETCH_BYTES).prefetch()
            for (t, vector), total in totals.items():
                total.set(weights[vector].multiply_add((inputs[t] + column * 4).load(F32), total.get()))

    def _sum_integers(
        self, vectors: list[tuple[Value, int]], inputs: list[Value], totals: dict[Cell, Variable]
    ) -> None:
        encoding = self.encoding
        with self.code.loop(0, self.columns // GROUP_COLUMNS) as group:
            vectors = [(block + group * encoding.span_bytes, lane) for block, lane in vectors]
            inputs = [start + group * INPUT_GROUP_BYTES for start in inputs]
            lines = [start + lane * STEP_COLUMNS for start, lane in vectors]
            dots = (self._byte_dots if self.isa.has_byte_dot else self._paired_dots)(lines, inputs)
            scales = [
                load_floats(start + (encoding.scales_at + 2 * lane), "float16", self.isa.lanes)
                for start, lane in vectors
            ]
            for (t, vector), total in totals.items():
                add_scaled_dot(total, dots[t, vector], (inputs[t] + GROUP_COLUMNS).load(F32), scales[vector])

    def _operands(
        self, lines: list[Value], inputs: list[Value], steps: range, bits: range
    ) -> Iterator[tuple[Cell, Value, Value]]:
        """For each step and cell, the chosen bits of four codes a lane, and the four inputs that they meet."""
        for step in steps:
            if bits.start == 0:
                for block in lines[:: BLOCK_ROWS // self.isa.lanes]:
                    prefetch_step(self.encoding, block, step)
            codes = [load_codes(self.isa, self.encoding, start, step, bits) for start in lines]
            for t, start in enumerate(inputs):
                four = (start + step * STEP_COLUMNS).load(I32).splat(self.isa.lanes)
                for vector, code in enumerate(codes):
                    yield (t, vector), code, four

    def _zero_point_term(self, group: Value) -> Value:
        return (group + (GROUP_COLUMNS + 4)).load(I32).splat(self.isa.lanes)

    def _byte_dots(self, lines: list[Value], inputs: list[Value]) -> dict[Cell, Value]:
        dots: dict[Cell, Value] = {}
        for cell, codes, four in self._operands(lines, inputs, range(STEPS), range(self.encoding.bits)):
            so_far = dots[cell] if cell in dots else self._zero_point_term(inputs[cell[0]])
            dots[cell] = self.isa.pin(self.isa.add_byte_dots(so_far, codes, four))
        return dots

    def _paired_dots(self, lines: list[Value], inputs: list[Value]) -> dict[Cell, Value]:
        """Sums stay in 16 bits for as many steps as cannot overflow. Wide codes go as two digits."""
        width = self.encoding.bits
        dots: dict[Cell, Value] = {}
        for digit in [range(width)] if width <= 6 else [range(4), range(4, width)]:
            largest_pair = 2 * ((1 << len(digit)) - 1) * LARGEST_INPUT
            run = min(STEPS, 32767 // largest_pair)
            for first in range(0, STEPS, run):
                sums: dict[Cell, Value] = {}
                for cell, codes, four in self._operands(lines, inputs, range(first, first + run), digit):
                    pairs = self.isa.byte_pair_products(codes, four)
                    sums[cell] = self.isa.pin(sums[cell] + pairs if cell in sums else pairs)
                for cell, pairs in sums.items():
                    wide = self.isa.widen_pairs(pairs, 1 << digit.start)
                    dots[cell] = wide + (dots[cell] if cell in dots else self._zero_point_term(inputs[cell[0]]))
        return dots
