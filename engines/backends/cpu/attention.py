"""Rotate, append and attend.

For each key head, a cache block holds its values as [tokens, head size] and then its keys as
[tokens / 16, head size, 16]. Both are thus float matrices in the packed layout, and both halves of
attention run on the product kernel, with the query heads that share a key head as its inputs.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from engines.backends.cpu.kernels import Kernel, arguments, call_kernel, floats_at, integers_at, record_at
from engines.backends.cpu.product import PRODUCT
from engines.backends.cpu.rows import exponentiate, put
from engines.cache.key_values import BLOCK_TOKENS
from engines.formats.encodings import BLOCK_ROWS, PANEL_ROWS, round_up

# `position` points at the first token's position, `blocks` at the cache blocks' addresses, and `turns`
# at [tokens, cosine and sine, head size / 2]. An item of `attend` is one key head and `span` tokens.
# `append` is 0 if that kernel has run in an earlier stage, and else its address, for `attend` to call.
ATTENTION = arguments(
    "queries query_stride keys values key_stride out tokens span key_heads sharing head_size "
    "position turns blocks number_bytes append product zeros",
    floats="scale",
)
_RECORD_BYTES = 256  # room for one PRODUCT record
_SCORE_PADDING = 16  # floats between rows of scores, so that the rows do not compete for one cache set

_round_up = register_jitable(inline="always")(round_up)


def scratch_bytes(queries: int, head_size: int, context: int) -> int:
    """What `attend` needs for this many query heads times tokens."""
    row = 1 + 2 * round_up(head_size, PANEL_ROWS) + round_up(context, PANEL_ROWS) + _SCORE_PADDING
    return _RECORD_BYTES + 4 * queries * row


@register_jitable(inline="always")
def _rotated(head: Any, turn: Any, pair: int, half: int) -> tuple[float, float]:
    cosine, sine = turn[pair], turn[half + pair]
    return head[pair] * cosine - head[half + pair] * sine, head[half + pair] * cosine + head[pair] * sine


@register_jitable(inline="always")
def _head_values(job: Any, block: int, key_head: int) -> int:
    return int(integers_at(job.blocks)[block] + key_head * 2 * BLOCK_TOKENS * job.head_size * job.number_bytes)


@register_jitable(inline="always")
def _head_keys(job: Any, block: int, key_head: int) -> int:
    return int(_head_values(job, block, key_head) + BLOCK_TOKENS * job.head_size * job.number_bytes)


def append_kernel(encoding: str) -> Kernel:
    """Its items are key heads."""

    def append(address: int, first: int, last: int, _scratch: int) -> None:
        job = record_at(address, ATTENTION)
        size, half, number = job.head_size, job.head_size // 2, job.number_bytes
        for key_head in range(first, last):
            for token in range(job.tokens):
                block, slot = divmod(integers_at(job.position)[0] + token, BLOCK_TOKENS)
                at = token * job.key_stride + 4 * key_head * size
                key, value = floats_at(job.keys + at), floats_at(job.values + at)
                turn = floats_at(job.turns + 4 * token * size)
                lane = slot % BLOCK_ROWS
                stored_key = _head_keys(job, block, key_head) + ((slot - lane) * size + lane) * number
                for pair in range(half):
                    low, high = _rotated(key, turn, pair, half)
                    put(encoding, stored_key + pair * BLOCK_ROWS * number, low)
                    put(encoding, stored_key + (half + pair) * BLOCK_ROWS * number, high)
                stored_value = _head_values(job, block, key_head) + slot * size * number
                for channel in range(size):
                    put(encoding, stored_value + channel * number, value[channel])

    return Kernel(f"append_{encoding}", append)


def _attend(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, ATTENTION)
    size, half, number = job.head_size, job.head_size // 2, job.number_bytes
    wide = _round_up(size, PANEL_ROWS)
    spans = -(-job.tokens // job.span)
    product = record_at(scratch, PRODUCT)
    product.bias = job.zeros
    for item in range(first, last):
        key_head, span = divmod(item, spans)
        if job.append:
            call_kernel(job.append, address, key_head, key_head + 1, 0)
        first_token = span * job.span
        rows = min(job.span, job.tokens - first_token) * job.sharing  # tokens times query heads
        first_position = integers_at(job.position)[0] + first_token
        seen = first_position + rows // job.sharing
        score_stride = 4 * (_round_up(seen, PANEL_ROWS) + _SCORE_PADDING)
        queries = scratch + _RECORD_BYTES
        mixed = queries + 4 * rows * wide
        scores = mixed + 4 * rows * wide
        sums = floats_at(scores + rows * score_stride)
        product.tokens = rows

        for row in range(rows):
            token, head = first_token + row // job.sharing, key_head * job.sharing + row % job.sharing
            query = floats_at(job.queries + token * job.query_stride + 4 * head * size)
            turn, rotated = floats_at(job.turns + 4 * token * size), floats_at(queries + 4 * row * wide)
            for pair in range(half):
                rotated[pair], rotated[half + pair] = _rotated(query, turn, pair, half)

        product.block_stride, product.column_stride = BLOCK_ROWS * size * number, BLOCK_ROWS * number
        product.inputs, product.input_stride, product.columns = queries, 4 * wide, size
        product.residual, product.residual_stride = job.zeros, 0
        product.scale, product.out_stride = job.scale, score_stride
        for start in range(0, seen, BLOCK_TOKENS):
            product.weights, product.out = _head_keys(job, start // BLOCK_TOKENS, key_head), scores + 4 * start
            call_kernel(job.product, scratch, 0, -(-min(BLOCK_TOKENS, seen - start) // PANEL_ROWS), 0)

        padded = _round_up(seen, PANEL_ROWS)
        for row in range(rows):
            row_scores = floats_at(scores + row * score_stride)
            for future in range(first_position + row // job.sharing + 1, padded):
                row_scores[future] = -np.inf
            sums[row] = exponentiate(scores + row * score_stride, padded)

        # A head that is no whole panel reads on into the next token's values; those outputs go unused.
        product.block_stride, product.column_stride = BLOCK_ROWS * number, size * number
        product.input_stride, product.scale = score_stride, 1
        product.out, product.out_stride = mixed, 4 * wide
        for start in range(0, seen, BLOCK_TOKENS):
            product.weights = _head_values(job, start // BLOCK_TOKENS, key_head)
            product.inputs, product.columns = scores + 4 * start, min(BLOCK_TOKENS, seen - start)
            call_kernel(job.product, scratch, 0, wide // PANEL_ROWS, 0)
            product.residual, product.residual_stride = mixed, 4 * wide

        for row in range(rows):
            token, head = first_token + row // job.sharing, key_head * job.sharing + row % job.sharing
            out, total = floats_at(job.out + token * job.query_stride + 4 * head * size), sums[row]
            row_mixed = floats_at(mixed + 4 * row * wide)
            for channel in range(size):
                out[channel] = row_mixed[channel] / total


ATTEND_KERNEL = Kernel("attend", _attend)
