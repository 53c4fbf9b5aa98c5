"""The integer product for many tokens on Intel's AMX, with the very results of the vector kernel.

One instruction forms the dots of 16 tokens with 16 rows over one group. They come back through memory,
to be scaled and summed by the vector unit while the matrix unit works three groups ahead.
"""

from llvmlite import ir

from engines.backends.cpu.emitter import I8, I64, Emitter, Value, Variable, routine
from engines.backends.cpu.instructions import AVX512_VNNI, has_matrix_unit
from engines.backends.cpu.kernels import Kernel, read_arguments
from engines.backends.cpu.product import PANEL_BLOCKS, PRODUCT, results_from
from engines.backends.cpu.spans import Span
from engines.backends.cpu.tiles import INPUT_GROUP_BYTES, TERM_BYTES, Rows, add_scaled_dot
from engines.formats.encodings import BLOCK_ROWS, ENCODINGS, GROUP_COLUMNS, LINE_BYTES, STEPS, Encoding

BUNDLE_TOKENS = 16
FEWEST_TOKENS = 26  # below this, the vector kernel is the faster

_DOT_TILES, _INPUT_TILES, _WEIGHT_TILES = (0, 1, 2, 3), (4, 5), (6, 7)  # registers are not renamed, so they rotate
_DEPTH = len(_DOT_TILES)
_DOT_BYTES = BUNDLE_TOKENS * LINE_BYTES
_SCALES_AT = STEPS * LINE_BYTES  # an unpacked group is bytes, then float32 scales and offsets
_OFFSETS_AT = _SCALES_AT + 4 * BLOCK_ROWS
_UNPACKED_BYTES = _OFFSETS_AT + 4 * BLOCK_ROWS


def takes(encoding: Encoding) -> bool:
    return has_matrix_unit() and encoding.is_integer and encoding.scale_columns == GROUP_COLUMNS


def scratch_bytes(columns: int) -> int:
    return _DEPTH * _DOT_BYTES + columns // GROUP_COLUMNS * _UNPACKED_BYTES


def _instruction(code: Emitter, name: str, tiles: tuple[int, ...], *operands: Value | int) -> None:
    values = (code.constant(I64, operand) if isinstance(operand, int) else operand for operand in operands)
    code.call(f"llvm.x86.{name}", ir.VoidType(), *(code.constant(I8, tile) for tile in tiles), *values)


def _configure(code: Emitter, space: Value) -> None:
    """The 64 bytes that LDTILECFG reads: palette 1, each tile's bytes a row from 16, and its rows from 48."""
    config = [1] + [0] * 63
    for tiles, rows, row_bytes in (
        (_DOT_TILES, BUNDLE_TOKENS, LINE_BYTES),
        (_INPUT_TILES, BUNDLE_TOKENS, GROUP_COLUMNS),
        (_WEIGHT_TILES, STEPS, LINE_BYTES),
    ):
        for tile in tiles:
            config[16 + 2 * tile], config[48 + tile] = row_bytes, rows
    space.store(code.constant(ir.VectorType(I8, len(config)), config))
    _instruction(code, "ldtilecfg", (), space)


def _unpack(code: Emitter, encoding: Encoding, block: Value, groups: Value, unpacked: Value) -> None:
    """Levels are made signed, unless offsets take care of that."""
    count = encoding.span // GROUP_COLUMNS
    with code.loop(0, groups // count) as index:
        span = Span(AVX512_VNNI, encoding, block + index * encoding.span_bytes, 0)
        with code.loop(0, count) as group:
            target = unpacked + (index * count + group) * _UNPACKED_BYTES
            for step in range(STEPS):
                span.prefetch(group, step)
                levels = span.levels(group, step, range(encoding.level_bits))
                (target + step * LINE_BYTES).store(levels.view(I8) - encoding.zero)
            for at, floats in zip((_SCALES_AT, _OFFSETS_AT), span.scales(group), strict=True):
                if floats:
                    (target + at).store(floats)


def _sum_bundle(
    code: Emitter, encoding: Encoding, bundle: Value, unpacked: Value, groups: Value, dots: Value
) -> list[Variable]:
    """One vector of 16 rows for each token."""
    totals = [Variable(code.constant(AVX512_VNNI.floats, 0.0)) for _ in range(BUNDLE_TOKENS)]
    inputs = Rows(bundle, groups.like(BUNDLE_TOKENS * INPUT_GROUP_BYTES))
    weights = Rows(unpacked, groups.like(_UNPACKED_BYTES))
    with code.loop(0, groups + (_DEPTH - 1), _DEPTH) as first:
        for turn in range(_DEPTH):
            tile, newer, oldest = (_DOT_TILES[(turn - age) % _DEPTH] for age in (0, 1, _DEPTH - 1))
            ahead, due = first + turn, first + (turn - _DEPTH + 1)
            with code.when(ahead < groups):
                operands = _INPUT_TILES[turn % 2], _WEIGHT_TILES[turn % 2]
                _instruction(code, "tilezero", (tile,))
                _instruction(code, "tileloadd64", operands[:1], inputs[ahead], GROUP_COLUMNS)
                _instruction(code, "tileloadd64", operands[1:], weights[ahead], LINE_BYTES)
                _instruction(code, "tdpbsud" if encoding.offsets else "tdpbssd", (tile, *operands))
            _instruction(code, "tilestored64", (newer,), dots + newer * _DOT_BYTES, LINE_BYTES)
            with code.when((due.like(-1) < due) & (due < groups)):
                scale, offset = ((weights[due] + at).load(AVX512_VNNI.floats) for at in (_SCALES_AT, _OFFSETS_AT))
                scales = scale, offset if encoding.offsets else None
                terms = inputs[due] + BUNDLE_TOKENS * GROUP_COLUMNS
                for token, total in enumerate(totals):
                    dot = (dots + (oldest * _DOT_BYTES + token * LINE_BYTES)).load(AVX512_VNNI.words)
                    add_scaled_dot(total, dot, terms + token * TERM_BYTES, 0, scales)
    return totals


@routine()
def _multiply(code: Emitter, encoding: str, address: Value, first: Value, last: Value, scratch: Value) -> None:
    job = read_arguments(address, PRODUCT)
    groups, bundles = job.columns // GROUP_COLUMNS, Rows(job.inputs.pointer(), job.input_stride)
    dots, unpacked = scratch.pointer(), scratch.pointer() + _DEPTH * _DOT_BYTES
    _configure(code, dots)
    with code.loop(first * PANEL_BLOCKS, last * PANEL_BLOCKS) as block:
        _unpack(code, ENCODINGS[encoding], job.weights.pointer() + block * job.block_stride, groups, unpacked)
        results = results_from(job, block)
        with code.loop(0, job.tokens, BUNDLE_TOKENS) as start:
            totals = _sum_bundle(code, ENCODINGS[encoding], bundles[start // BUNDLE_TOKENS], unpacked, groups, dots)
            for token, total in enumerate(totals):
                with code.when(start + token < job.tokens):
                    results.store(start + token, start.like(0), total.get())
    _instruction(code, "tilerelease", ())


def bundled_product_kernel(encoding: str) -> Kernel:
    """Like the product kernel, but its inputs are bundles of 16 tokens."""

    def multiply(address: int, first: int, last: int, scratch: int) -> None:
        _multiply(encoding, address, first, last, scratch)

    return Kernel(f"bundled_product_{encoding}", multiply)
