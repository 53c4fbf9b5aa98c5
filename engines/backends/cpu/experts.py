"""A mixture of experts in a recorded pass. The jobs are fixed; `route` fills in the tables that they follow.

Each token gets one row for each expert that it chose, and the rows of one expert lie together. A slot is one
expert with its rows. Experts that nobody chose get no slot, and their weights are not read.
"""

import math

import numpy as np

from engines.backends.cpu.kernels import Kernel, arguments, floats_at, integers_at, record_at
from engines.backends.cpu.matrices import SLOT_FIELDS

# All tables are int64, but for the float32 `shares`. `shares` and `rows` are [tokens, chosen]; `row_tokens`
# is [tokens * chosen]; `slots` is [slot_count, expert and first row and number of rows]. `share_scales` may be 0.
ROUTE = arguments(
    "logits stride tokens experts chosen renormalise share_scales shares rows row_tokens slots slot_count",
    floats="logit_scale",
)


def route_scratch_bytes(experts: int) -> int:
    return 8 * experts


def _route(address: int, _first: int, _last: int, scratch: int) -> None:
    job = record_at(address, ROUTE)
    shares, rows, slots = floats_at(job.shares), integers_at(job.rows), integers_at(job.slots)
    counts = integers_at(scratch)
    for expert in range(job.experts):
        counts[expert] = 0

    for token in range(job.tokens):
        logits, first = floats_at(job.logits + token * job.stride), token * job.chosen
        for at in range(first, first + job.chosen):
            best = 0
            for expert in range(job.experts):
                best = expert if logits[expert] > logits[best] else best
            rows[at], shares[at], logits[best] = best, logits[best], -np.inf
            counts[best] += 1
        peak, total = shares[first], 0.0
        for at in range(first, first + job.chosen):
            shares[at] = math.exp((shares[at] - peak) * job.logit_scale)
            total += shares[at]
        for expert in range(0 if job.renormalise else job.experts):
            total += math.exp((logits[expert] - peak) * job.logit_scale)
        for at in range(first, first + job.chosen):
            shares[at] /= total
            if job.share_scales:
                shares[at] *= floats_at(job.share_scales)[rows[at]]

    for at in range(job.slot_count * SLOT_FIELDS):
        slots[at] = 0
    at = row = 0
    for expert in range(job.experts):
        count = counts[expert]
        if count:
            slots[at], slots[at + 1], slots[at + 2] = expert, row, count
            counts[expert] = row  # from here on: the expert's next free row
            at, row = at + SLOT_FIELDS, row + count
    for at in range(job.tokens * job.chosen):
        expert = rows[at]
        rows[at] = counts[expert]
        integers_at(job.row_tokens)[rows[at]] = at // job.chosen
        counts[expert] += 1


ROUTE_KERNEL = Kernel("route", _route)  # one item
