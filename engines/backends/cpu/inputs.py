"""Gets activations ready for a product: norm or gate, then quantisation if the weights are integers."""

from engines.backends.cpu.kernels import Kernel, arguments, floats_at, record_at
from engines.backends.cpu.rows import apply_gate, normalise, quantise

# `gate` and `norm` are 0 when absent. `zero` is the weights' zero point, or 0 to leave the row as floats.
INPUTS = arguments("source stride width padded gate norm zero out out_stride", floats="epsilon")


def _prepare_inputs(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, INPUTS)
    for token in range(first, last):
        out = job.out + token * job.out_stride
        staging = scratch if job.zero else out
        source, row = floats_at(job.source + token * job.stride), floats_at(staging)
        for column in range(job.width):
            row[column] = source[column]
        for column in range(job.width, job.padded):
            row[column] = 0
        if job.gate:
            apply_gate(staging, job.padded, job.gate + token * job.stride)
        if job.norm:
            normalise(staging, job.padded, job.width, job.norm, job.epsilon)
        if job.zero:
            quantise(staging, job.padded, job.zero, out)


INPUTS_KERNEL = Kernel("prepare_inputs", _prepare_inputs)  # its items are tokens
