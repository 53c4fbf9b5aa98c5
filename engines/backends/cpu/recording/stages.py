"""The steps that most operations are made of: getting inputs ready, and multiplying them by a matrix."""

from dataclasses import dataclass

import numpy as np

from engines.backends.cpu import matrix_unit
from engines.backends.cpu.compiler import Compiler
from engines.backends.cpu.inputs import INPUTS, INPUTS_KERNEL
from engines.backends.cpu.instructions import has_matrix_unit
from engines.backends.cpu.product import PRODUCT, product_kernel
from engines.backends.cpu.program import Buffer, BufferPool, Program, Step, record
from engines.backends.cpu.residual import ADD_ROWS, ADD_ROWS_KERNEL
from engines.backends.cpu.rows import padded_length
from engines.backends.cpu.tiles import INPUT_GROUP_BYTES
from engines.backends.operations import Gate, Norm, Projection
from engines.formats.encodings import BLOCK_ROWS, GROUP_COLUMNS, PANEL_ROWS, round_up
from engines.formats.packed import PackedMatrix
from engines.layers.rotary import Rotary

_ROW_GAP_BYTES = 64  # keeps rows whose size is a power of two out of each other's cache sets
_SMALLEST_JOB, _LARGEST_JOB = 100_000, 100_000_000  # multiplications


@dataclass(frozen=True)
class Inputs:
    buffer: Buffer
    bundled: bool  # for the matrix unit


class Stages:
    def __init__(self, program: Program, compiler: Compiler, pool: BufferPool) -> None:
        self.program = program
        self.compiler = compiler
        self._pool = pool
        self._turns: dict[tuple[Rotary, int], int] = {}
        self._zeros = np.zeros(0, np.float32)

    def floats(self, tokens: int, width: int) -> Buffer:
        return self._pool.take(tokens, 4 * padded_length(width) + _ROW_GAP_BYTES, width)

    def zeros(self, count: int) -> int:
        if len(self._zeros) < count:
            self._zeros = np.zeros(padded_length(count), np.float32)
        return self.program.hold(self._zeros)

    def add_inputs(
        self,
        x: Buffer,
        zero: int,
        norm: Norm | None = None,
        gate: tuple[Buffer, Gate] | None = None,
        opening: Buffer | None = None,
        order: Buffer | None = None,
        may_bundle: bool = True,
    ) -> Inputs:
        """For weights with this zero point. `order` is a table that lists the rows of x to take."""
        tokens, padded = order.width if order else x.tokens, round_up(x.width, GROUP_COLUMNS)
        bundled = may_bundle and zero > 0 and tokens >= matrix_unit.FEWEST_TOKENS and has_matrix_unit()
        bundle = matrix_unit.BUNDLE_TOKENS if bundled else 1
        bundles, bundle_bytes = -(-tokens // bundle), bundle * padded // GROUP_COLUMNS * INPUT_GROUP_BYTES
        out = self._pool.take(bundles, bundle_bytes + _ROW_GAP_BYTES, padded) if zero else self.floats(tokens, padded)
        linear, cubic, power = gate[1].value if gate else (0, 0, 0)
        arguments = record(
            INPUTS,
            source=x.address,
            stride=x.stride,
            order=order.address if order else 0,
            tokens=tokens,
            width=x.width,
            padded=padded,
            gate=gate[0].address if gate else 0,
            linear=linear,
            cubic=cubic,
            power=power,
            opening=opening.address if opening else 0,
            opening_stride=opening.stride if opening else 0,
            norm=self.program.hold(norm.weight) if norm else 0,
            epsilon=norm.epsilon if norm else 0,
            zero=zero,
            bundle=bundle,
            out=out.address,
            out_stride=out.stride,
        )
        self.program.need_scratch(4 * padded)
        self.program.add_stage(Step(self.compiler.address(INPUTS_KERNEL), arguments, bundles * bundle, bundle))
        return Inputs(out, bundled)

    def product(self, inputs: Inputs, projection: Projection, out: Buffer, add_scaled: float | None = None) -> Step:
        """Overwrites `out`, unless the product is to be scaled and added to it."""
        matrix: PackedMatrix = projection.matrix
        zeros, columns = self.zeros(matrix.rows), inputs.buffer.width
        arguments = record(
            PRODUCT,
            weights=self.program.hold(matrix.data),
            block_stride=matrix.data.strides[0],
            column_stride=BLOCK_ROWS * matrix.encoding.bits // 8,
            columns=columns,
            inputs=inputs.buffer.address,
            input_stride=inputs.buffer.stride,
            tokens=out.tokens,
            bias=zeros if projection.bias is None else self.program.hold(projection.bias),
            residual=zeros if add_scaled is None else out.address,
            residual_stride=0 if add_scaled is None else out.stride,
            scale=1.0 if add_scaled is None else add_scaled,
            out=out.address,
            out_stride=out.stride,
        )
        kernel = product_kernel
        if inputs.bundled:
            kernel = matrix_unit.bundled_product_kernel
            self.program.need_scratch(matrix_unit.scratch_bytes(columns))
        address, panels = self.compiler.address(kernel(matrix.encoding.name)), -(-matrix.rows // PANEL_ROWS)
        return Step(address, arguments, panels, *job_limits(columns, out.tokens))

    def add_rows(
        self, hidden: Buffer, source: Buffer, scale: float, chosen: int = 1, shares: int = 0, rows: int = 0
    ) -> Buffer:
        places = {"source": source.address, "stride": source.stride, "out": hidden.address, "out_stride": hidden.stride}
        arguments = record(ADD_ROWS, width=hidden.width, scale=scale, chosen=chosen, shares=shares, rows=rows, **places)
        self.program.add_stage(Step(self.compiler.address(ADD_ROWS_KERNEL), arguments, hidden.tokens))
        return hidden

    def turns(self, rotary: Rotary, tokens: int) -> int:
        """The address of cosines and sines that are brought up to date before each run."""
        if (rotary, tokens) not in self._turns:
            turns = rotary.turns(0, tokens)
            self.program.before_run.append(lambda position: np.copyto(turns, rotary.turns(position, tokens)))
            self._turns[rotary, tokens] = self.program.hold(turns)
        return self._turns[rotary, tokens]

    def table(self, entries: int) -> Buffer:
        """Room for numbers of up to 8 bytes."""
        return self._pool.take(1, 8 * entries, entries)


def job_limits(columns: int, tokens: int) -> tuple[int, int]:
    """The fewest and the most panels of a product that one job should take."""
    per_panel = PANEL_ROWS * columns * tokens
    return max(1, _SMALLEST_JOB // per_panel), max(1, _LARGEST_JOB // per_panel)
