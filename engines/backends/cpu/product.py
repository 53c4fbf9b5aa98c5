"""The matrix product, one kernel for each encoding. Attention uses the float ones on the cache."""

from types import SimpleNamespace

from engines.backends.cpu.emitter import Emitter, Value, routine
from engines.backends.cpu.instructions import instruction_set
from engines.backends.cpu.kernels import Kernel, arguments, read_arguments
from engines.backends.cpu.tiles import Panel, Results, Rows
from engines.formats.encodings import BLOCK_ROWS, ENCODINGS, PANEL_ROWS

# out = residual + scale * (inputs @ weights.T + bias)
# Pointers are addresses and strides are bytes. An absent bias or residual points at zeros.
PRODUCT = arguments(
    "weights block_stride column_stride columns inputs input_stride tokens "
    "bias residual residual_stride out out_stride",
    floats="scale",
)
PRODUCT_BYTES = PRODUCT.itemsize
PANEL_BLOCKS = PANEL_ROWS // BLOCK_ROWS


def results_from(job: SimpleNamespace, block: Value) -> Results:
    """The outputs of a PRODUCT, starting with those of this block of weights."""
    at = block * (4 * BLOCK_ROWS)
    residual, out = Rows(job.residual.pointer() + at, job.residual_stride), Rows(job.out.pointer() + at, job.out_stride)
    return Results(job.bias.pointer() + at, residual, job.scale, out)


@routine()
def _multiply(code: Emitter, encoding: str, address: Value, first: Value, last: Value) -> None:
    """Each panel takes one block from each quarter of the range.

    The weights are thus read as four long streams, in which a prefetch that runs past a block is not wasted.
    """
    job, spread = read_arguments(address, PRODUCT), last - first
    with code.loop(first * PANEL_BLOCKS, first * PANEL_BLOCKS + spread) as block:
        Panel(
            code,
            instruction_set(),
            ENCODINGS[encoding],
            Rows(job.weights.pointer() + block * job.block_stride, job.block_stride * spread),
            spread * (4 * BLOCK_ROWS),
            job.column_stride,
            job.columns,
            Rows(job.inputs.pointer(), job.input_stride),
            results_from(job, block),
        ).emit(job.tokens)


def product_kernel(encoding: str) -> Kernel:
    """Its items are panels of 64 rows."""

    def multiply(address: int, first: int, last: int, _scratch: int) -> None:
        _multiply(encoding, address, first, last)

    return Kernel(f"product_{encoding}", multiply)
