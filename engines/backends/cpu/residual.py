"""Adds rows to the hidden state, where a product cannot do so itself: after a norm, or from several experts."""

from engines.backends.cpu.kernels import Kernel, arguments, floats_at, integers_at, record_at

# `rows` and `shares` are the experts' tables. If they are 0, each token has one whole row, its own.
# If `chosen` is 0 too, that row replaces the output instead of being added to it.
ADD_ROWS = arguments("source stride width chosen shares rows out out_stride", floats="scale")


def _add_rows(address: int, first: int, last: int, _scratch: int) -> None:
    job = record_at(address, ADD_ROWS)
    for token in range(first, last):
        out = floats_at(job.out + token * job.out_stride)
        if not job.chosen:
            source = floats_at(job.source + token * job.stride)
            for column in range(job.width):
                out[column] = job.scale * source[column]
        for at in range(token * job.chosen, (token + 1) * job.chosen):
            source = floats_at(job.source + (integers_at(job.rows)[at] if job.rows else at) * job.stride)
            share = floats_at(job.shares)[at] * job.scale if job.shares else job.scale
            for column in range(job.width):
                out[column] += share * source[column]


ADD_ROWS_KERNEL = Kernel("add_rows", _add_rows)  # its items are tokens
