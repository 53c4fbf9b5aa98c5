"""A mixture of experts in a recorded pass. The jobs are fixed; `route` fills in the tables that they follow.

Each token gets one row for each expert that it chose, and the rows of one expert lie together. A slot is one
expert with its rows. Experts that nobody chose get no slot, and their weights are not read.
"""

import math

import numpy as np

from engines.backends.cpu.kernels import Kernel, arguments, call_kernel, floats_at, integers_at, record_at
from engines.backends.cpu.product import PRODUCT, PRODUCT_BYTES

# All tables are int64, but for the float32 `shares`. `shares` and `rows` are [tokens, chosen]; `row_tokens`
# is [tokens * chosen]; `slots` is [slot_count, expert and first row and number of rows]. `share_scales` may be 0.
ROUTE = arguments(
    "logits stride tokens experts chosen renormalise share_scales shares rows row_tokens slots slot_count",
    floats="logit_scale",
)
# `product` is the record for all rows, whose `weights` is the table of the experts' addresses.
GROUPED = arguments("kernel product slots panels")
SLOT_FIELDS = 3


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


def _grouped_product(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, GROUPED)
    for word in range(PRODUCT_BYTES // 8):
        integers_at(scratch)[word] = integers_at(job.product)[word]
    whole, part, slots = record_at(job.product, PRODUCT), record_at(scratch, PRODUCT), integers_at(job.slots)
    for slot in range(first // job.panels, -(-last // job.panels)):
        at, start = slot * SLOT_FIELDS, slot * job.panels
        part.weights, part.tokens = integers_at(whole.weights)[slots[at]], slots[at + 2]
        part.inputs = whole.inputs + slots[at + 1] * whole.input_stride
        part.out = whole.out + slots[at + 1] * whole.out_stride
        if part.tokens:
            call_kernel(job.kernel, scratch, max(first - start, 0), min(last - start, job.panels), 0)


ROUTE_KERNEL = Kernel("route", _route)  # one item
GROUPED_KERNEL = Kernel("grouped_product", _grouped_product)  # its items are each slot's panels
