"""The matrix product, one kernel for each encoding. Attention uses the float ones on the cache."""

from typing import Any

from engines.backends.cpu.emitter import Emitter, Value, routine
from engines.backends.cpu.instructions import instruction_set
from engines.backends.cpu.kernels import Kernel, arguments, record_at
from engines.backends.cpu.tiles import Panel, Rows
from engines.formats.encodings import BLOCK_ROWS, ENCODINGS, PANEL_ROWS

# Pointers are addresses and strides are bytes. An absent bias or residual points at zeros.
PRODUCT = arguments(
    "weights block_stride column_stride columns inputs input_stride tokens bias residual residual_stride out out_stride",
    floats="scale",
)


@routine()
def _multiply_panel(
    code: Emitter,
    encoding: str,
    weights: Value,
    block_stride: Value,
    column_stride: Value,
    columns: Value,
    inputs: Value,
    input_stride: Value,
    tokens: Value,
    bias: Value,
    residual: Value,
    residual_stride: Value,
    scale: Value,
    out: Value,
    out_stride: Value,
) -> None:
    Panel(
        code,
        instruction_set(),
        ENCODINGS[encoding],
        Rows(weights.pointer(), block_stride),
        column_stride,
        columns,
        Rows(inputs.pointer(), input_stride),
        bias.pointer(),
        Rows(residual.pointer(), residual_stride),
        scale,
        Rows(out.pointer(), out_stride),
    ).emit(tokens)


def product_kernel(encoding: str) -> Kernel:
    """Its items are panels of 64 rows."""

    def multiply(address: Any, first: int, last: int, _scratch: int) -> None:
        job = record_at(address, PRODUCT)
        for panel in range(first, last):
            at = 4 * PANEL_ROWS * panel
            _multiply_panel(
                encoding,
                job.weights + panel * (PANEL_ROWS // BLOCK_ROWS) * job.block_stride,
                job.block_stride,
                job.column_stride,
                job.columns,
                job.inputs,
                job.input_stride,
                job.tokens,
                job.bias + at,
                job.residual + at,
                job.residual_stride,
                job.scale,
                job.out + at,
                job.out_stride,
            )

    return Kernel(f"product_{encoding}", multiply)
