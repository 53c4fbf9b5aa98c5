"""The fused operations, recorded as steps of a program."""

from collections.abc import Sequence

import numpy as np

from engines.backends.cpu import attention, matrix_unit
from engines.backends.cpu.compiler import Compiler
from engines.backends.cpu.inputs import INPUTS, INPUTS_KERNEL
from engines.backends.cpu.instructions import has_matrix_unit
from engines.backends.cpu.product import PRODUCT, product_kernel
from engines.backends.cpu.program import Buffer, BufferPool, Program, Step, record
from engines.backends.cpu.tiles import INPUT_GROUP_BYTES
from engines.backends.operations import Norm, Projection
from engines.cache.key_values import BLOCK_TOKENS, KeyValueCache
from engines.formats.encodings import BLOCK_ROWS, GROUP_COLUMNS, PANEL_ROWS, Encoding, round_up
from engines.formats.memory import address_of, allocate
from engines.formats.packed import Bytes, PackedMatrix
from engines.layers.rotary import Rotary

_ROW_GAP_BYTES = 64  # keeps rows whose size is a power of two out of each other's cache sets
_QUERIES_PER_ITEM = 24  # tokens times query heads that share one reading of the keys
_SMALLEST_JOB, _LARGEST_JOB = 100_000, 100_000_000  # multiplications


def _bundle_tokens(tokens: int, zero: int) -> int:
    """How many tokens' inputs lie together: more than one where the matrix unit will read them."""
    return matrix_unit.BUNDLE_TOKENS if zero and tokens >= matrix_unit.FEWEST_TOKENS and has_matrix_unit() else 1


class AddressedCache(KeyValueCache):
    """Lists its blocks' addresses in a fixed table, so that recorded programs outlive its growth."""

    def __init__(self, key_heads: int, head_size: int, context: int, encoding: Encoding) -> None:
        addresses = np.zeros(-(-context // BLOCK_TOKENS), np.int64)

        def new_block(index: int) -> Bytes:
            block = allocate(key_heads * 2 * BLOCK_TOKENS * head_size * encoding.bits // 8)
            addresses[index] = address_of(block)
            return block

        super().__init__(key_heads, head_size, new_block)
        self.addresses, self.context, self.encoding = addresses, context, encoding


class Recorder:
    def __init__(self, program: Program, compiler: Compiler, pool: BufferPool) -> None:
        self._program = program
        self._compiler = compiler
        self._pool = pool
        self._turns: dict[tuple[Rotary, int], int] = {}
        self._zeros = np.zeros(0, np.float32)

    def floats(self, tokens: int, width: int) -> Buffer:
        return self._pool.take(tokens, 4 * round_up(width, PANEL_ROWS) + _ROW_GAP_BYTES, width)

    def project(self, x: Buffer, norm: Norm, projections: Sequence[Projection]) -> list[Buffer]:
        zero_points = {projection.matrix.encoding.zero for projection in projections}
        inputs = {zero: self._inputs(x, zero, norm=norm) for zero in zero_points}
        outs = [self.floats(x.tokens, projection.matrix.rows) for projection in projections]
        self._program.add_stage(
            *(self._product(inputs[p.matrix.encoding.zero], p, out) for p, out in zip(projections, outs, strict=True))
        )
        return outs

    def add_projection(self, hidden: Buffer, x: Buffer, projection: Projection, scale: float) -> Buffer:
        inputs = self._inputs(x, projection.matrix.encoding.zero)
        self._program.add_stage(self._product(inputs, projection, hidden, add_scaled=scale))
        return hidden

    def add_gated(self, hidden: Buffer, gate: Buffer, up: Buffer, down: Projection, scale: float) -> Buffer:
        inputs = self._inputs(up, down.matrix.encoding.zero, gate=gate)
        self._program.add_stage(self._product(inputs, down, hidden, add_scaled=scale))
        return hidden

    def last(self, x: Buffer, tokens: int) -> Buffer:
        return Buffer(x.data[-tokens:], x.width, owner=x)

    def attend(
        self, queries: Buffer, keys: Buffer, values: Buffer, rotary: Rotary, cache: AddressedCache, scale: float
    ) -> Buffer:
        program, tokens, encoding = self._program, queries.tokens, cache.encoding
        sharing = queries.width // keys.width
        span = max(1, _QUERIES_PER_ITEM // sharing)
        out = self.floats(tokens, queries.width)
        append = self._compiler.address(attention.append_kernel(encoding.name))
        arguments = record(
            attention.ATTENTION,
            queries=queries.address,
            query_stride=queries.stride,
            keys=keys.address,
            values=values.address,
            key_stride=keys.stride,
            out=out.address,
            tokens=tokens,
            span=span,
            key_heads=cache.key_heads,
            sharing=sharing,
            head_size=cache.head_size,
            position=address_of(program.position),
            turns=self._turns_address(rotary, tokens),
            blocks=program.hold(cache.addresses),
            number_bytes=encoding.bits // 8,
            append=0 if tokens > span else append,
            product=self._compiler.address(product_kernel(encoding.name)),
            zeros=self._zeros_address(max(BLOCK_TOKENS, cache.head_size)),
            scale=scale,
        )
        self._need_scratch(attention.scratch_bytes(span * sharing, cache.head_size, cache.context))
        if tokens > span:  # an item then reads keys that belong to other items
            program.add_stage(Step(append, arguments, cache.key_heads))
        items = cache.key_heads * -(-tokens // span)
        program.add_stage(Step(self._compiler.address(attention.ATTEND_KERNEL), arguments, items, largest_job=8))
        return out

    def _inputs(self, x: Buffer, zero: int, norm: Norm | None = None, gate: Buffer | None = None) -> Buffer:
        padded = round_up(x.width, GROUP_COLUMNS)
        bundle = _bundle_tokens(x.tokens, zero)
        bundles, bundle_bytes = -(-x.tokens // bundle), bundle * padded // GROUP_COLUMNS * INPUT_GROUP_BYTES
        out = self._pool.take(bundles, bundle_bytes + _ROW_GAP_BYTES, padded) if zero else self.floats(x.tokens, padded)
        arguments = record(
            INPUTS,
            source=x.address,
            stride=x.stride,
            tokens=x.tokens,
            width=x.width,
            padded=padded,
            gate=gate.address if gate else 0,
            norm=self._program.hold(norm.weight) if norm else 0,
            epsilon=norm.epsilon if norm else 0,
            zero=zero,
            bundle=bundle,
            out=out.address,
            out_stride=out.stride,
        )
        self._need_scratch(4 * padded)
        self._program.add_stage(Step(self._compiler.address(INPUTS_KERNEL), arguments, bundles * bundle, bundle))
        return out

    def _product(self, inputs: Buffer, projection: Projection, out: Buffer, add_scaled: float | None = None) -> Step:
        matrix: PackedMatrix = projection.matrix
        zeros = self._zeros_address(matrix.rows)
        arguments = record(
            PRODUCT,
            weights=self._program.hold(matrix.data),
            block_stride=matrix.data.strides[0],
            column_stride=BLOCK_ROWS * matrix.encoding.bits // 8,
            columns=inputs.width,
            inputs=inputs.address,
            input_stride=inputs.stride,
            tokens=out.tokens,
            bias=zeros if projection.bias is None else self._program.hold(projection.bias),
            residual=zeros if add_scaled is None else out.address,
            residual_stride=0 if add_scaled is None else out.stride,
            scale=1.0 if add_scaled is None else add_scaled,
            out=out.address,
            out_stride=out.stride,
        )
        kernel = product_kernel
        if _bundle_tokens(out.tokens, matrix.encoding.zero) > 1:
            kernel = matrix_unit.bundled_product_kernel
            self._need_scratch(matrix_unit.scratch_bytes(inputs.width))
        per_panel = PANEL_ROWS * inputs.width * out.tokens
        return Step(
            self._compiler.address(kernel(matrix.encoding.name)),
            arguments,
            items=-(-matrix.rows // PANEL_ROWS),
            smallest_job=max(1, _SMALLEST_JOB // per_panel),
            largest_job=max(1, _LARGEST_JOB // per_panel),
        )

    def _turns_address(self, rotary: Rotary, tokens: int) -> int:
        if (rotary, tokens) not in self._turns:
            turns = rotary.turns(0, tokens)
            self._program.before_run.append(lambda position: np.copyto(turns, rotary.turns(position, tokens)))
            self._turns[rotary, tokens] = address_of(turns)
        return self._turns[rotary, tokens]

    def _zeros_address(self, count: int) -> int:
        if len(self._zeros) < count:
            self._zeros = np.zeros(round_up(count, PANEL_ROWS), np.float32)
        return self._program.hold(self._zeros)

    def _need_scratch(self, size: int) -> None:
        self._program.scratch_bytes = max(self._program.scratch_bytes, size)
