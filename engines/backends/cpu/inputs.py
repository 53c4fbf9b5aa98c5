"""Gets activations ready for a product: norm or gate, then quantisation if the weights are integers."""

import math

import numpy as np

from engines.backends.cpu.kernels import Kernel, arguments, floats_at, integers_at, record_at
from engines.backends.cpu.rows import apply_gate, copy_padded, normalise, quantise
from engines.backends.cpu.tiles import INPUT_GROUP_BYTES, TERM_BYTES
from engines.formats.encodings import GROUP_COLUMNS

# `order`, `gate`, `opening` and `norm` are 0 when absent.
# `zero` is the weights' zero point, or 0 to leave the row as floats.
# A row of `out` holds a bundle of tokens: for each group, all their codes and then all their terms.
# The last bundle is filled up with tokens of zeros.
INPUTS = arguments(
    "source stride order tokens width padded gate opening opening_stride norm zero bundle out out_stride",
    floats="epsilon linear cubic power",
)


def _prepare_inputs(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, INPUTS)
    for token in range(first, last):
        bundle, slot = divmod(token, job.bundle)
        out = job.out + bundle * job.out_stride
        staging = scratch if job.zero else out
        width = job.width if token < job.tokens else 0
        row = integers_at(job.order)[token] if job.order and width else token
        copy_padded(job.source + row * job.stride, width, job.padded, staging)
        if job.gate and width:
            apply_gate(staging, job.padded, job.gate + row * job.stride, job.linear, job.cubic, job.power)
        if job.opening and width:
            share = np.float32(1 / (1 + math.exp(-floats_at(job.opening + row * job.opening_stride)[0])))
            for column in range(width):
                floats_at(staging)[column] *= share
        if job.norm and width:
            normalise(staging, job.padded, width, job.norm, job.epsilon)
        if job.zero:
            codes, terms = out + slot * GROUP_COLUMNS, out + job.bundle * GROUP_COLUMNS + slot * TERM_BYTES
            quantise(staging, job.padded, job.zero, codes, terms, job.bundle * INPUT_GROUP_BYTES)


INPUTS_KERNEL = Kernel("prepare_inputs", _prepare_inputs)  # its items are tokens
