"""Rotate, append and attend.

For each key head, a cache block holds its values as [tokens, head size] and then its keys as
[tokens / 16, head size, 16]. Both are thus float matrices in the packed layout, and both halves of
attention run on the product kernel, with the query heads that share a key head as its inputs.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from engines.backends.cpu.kernels import Kernel, arguments, call_kernel, floats_at, integers_at, record_at
from engines.backends.cpu.product import PRODUCT, PRODUCT_BYTES
from engines.backends.cpu.rows import copy_padded, exponentiate, normalise, padded_length, put, soften
from engines.cache.key_values import BLOCK_TOKENS
from engines.formats.encodings import BLOCK_ROWS, PANEL_ROWS, round_up

# `position` points at the first token's position, `blocks` at the cache blocks' addresses, and `turns`
# at [tokens, cosine and sine, pairs]. An item of `attend` is one key head and `span` tokens. The norms and
# `cap` are 0 when absent. `append` is 0 if that kernel has run in an earlier stage, and else its address.
# The queries, and `turns` with them, lack the first `skipped` tokens of the pass.
ATTENTION = arguments(
    "queries query_stride keys values key_stride out tokens span key_heads sharing head_size window "
    "position skipped turns pairs query_norm key_norm value_norm blocks number_bytes append product zeros",
    floats="scale cap query_epsilon key_epsilon value_epsilon",
)
_RECORD_BYTES = round_up(PRODUCT_BYTES, 64)
_SCORE_PADDING = 16  # floats between rows of scores, so that the rows do not compete for one cache set


def scratch_bytes(queries: int, head_size: int, context: int) -> int:
    """What `attend` needs for this many query heads times tokens."""
    row: int = 1 + 2 * padded_length(head_size) + padded_length(context) + _SCORE_PADDING
    return _RECORD_BYTES + 4 * queries * row


@register_jitable
def _copy_head(job: Any, source: int, norm: int, epsilon: float, target: int) -> None:
    """Normalised, if the model does that."""
    padded = padded_length(job.head_size)
    copy_padded(source, job.head_size, padded, target)
    if norm:
        normalise(target, padded, job.head_size, norm, epsilon)


@register_jitable
def _place_head(job: Any, source: int, token: int, norm: int, epsilon: float, target: int) -> None:
    """Copy a query or key head, and turn it to the token's position."""
    _copy_head(job, source, norm, epsilon, target)
    pairs = job.pairs
    head, turn = floats_at(target), floats_at(job.turns + 8 * token * pairs)
    for pair in range(pairs):
        low, high, cosine, sine = head[pair], head[pairs + pair], turn[pair], turn[pairs + pair]
        head[pair], head[pairs + pair] = low * cosine - high * sine, high * cosine + low * sine


@register_jitable
def _values_at(job: Any, position: int, key_head: int) -> int:
    block, slot = divmod(position, BLOCK_TOKENS)
    return int(integers_at(job.blocks)[block] + (key_head * 2 * BLOCK_TOKENS + slot) * job.head_size * job.number_bytes)


@register_jitable
def _keys_at(job: Any, position: int, key_head: int) -> int:
    """For a position that is a multiple of 16."""
    return int(_values_at(job, position, key_head) + BLOCK_TOKENS * job.head_size * job.number_bytes)


def append_kernel(encoding: str) -> Kernel:
    """Its items are key heads."""

    def append(address: int, first: int, last: int, scratch: int) -> None:
        job = record_at(address, ATTENTION)
        size, number = job.head_size, job.number_bytes
        value_copy = scratch + 4 * padded_length(size)
        for key_head in range(first, last):
            for token in range(job.tokens):
                position, at = integers_at(job.position)[0] + token, token * job.key_stride + 4 * key_head * size
                _place_head(job, job.keys + at, token, job.key_norm, job.key_epsilon, scratch)
                _copy_head(job, job.values + at, job.value_norm, job.value_epsilon, value_copy)
                key, value, lane = floats_at(scratch), floats_at(value_copy), position % BLOCK_ROWS
                stored_key = _keys_at(job, position - lane, key_head) + lane * number
                stored_value = _values_at(job, position, key_head)
                for channel in range(size):
                    put(encoding, stored_key + channel * BLOCK_ROWS * number, key[channel])
                    put(encoding, stored_value + channel * number, value[channel])

    return Kernel(f"append_{encoding}", append)


def _attend(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, ATTENTION)
    size, number = job.head_size, job.number_bytes
    wide = padded_length(size)
    spans = -(-job.tokens // job.span)
    product = record_at(scratch, PRODUCT)
    product.bias = job.zeros
    queries = scratch + _RECORD_BYTES
    for item in range(first, last):
        key_head, span = divmod(item, spans)
        if job.append:
            call_kernel(job.append, address, key_head, key_head + 1, queries)
        first_token = span * job.span
        rows = min(job.span, job.tokens - first_token) * job.sharing  # tokens times query heads
        first_position = integers_at(job.position)[0] + job.skipped + first_token
        # The rows see positions `oldest` to `seen`, which are widened to whole panels of scores.
        oldest = max(0, first_position - job.window + 1) // PANEL_ROWS * PANEL_ROWS
        seen = first_position + rows // job.sharing
        padded = padded_length(seen - oldest)
        block_starts = range(oldest - oldest % BLOCK_TOKENS, seen, BLOCK_TOKENS)
        score_stride = 4 * (padded + _SCORE_PADDING)
        mixed = queries + 4 * rows * wide
        scores = mixed + 4 * rows * wide
        sums = floats_at(scores + rows * score_stride)
        product.tokens = rows

        for row in range(rows):
            token, head = first_token + row // job.sharing, key_head * job.sharing + row % job.sharing
            query = job.queries + token * job.query_stride + 4 * head * size
            _place_head(job, query, token, job.query_norm, job.query_epsilon, queries + 4 * row * wide)

        product.block_stride, product.column_stride = BLOCK_ROWS * size * number, BLOCK_ROWS * number
        product.inputs, product.input_stride, product.columns = queries, 4 * wide, size
        product.residual, product.residual_stride = job.zeros, 0
        product.scale, product.out_stride = job.scale, score_stride
        for block_start in block_starts:
            start, end = max(block_start, oldest), min(block_start + BLOCK_TOKENS, seen)
            product.weights, product.out = _keys_at(job, start, key_head), scores + 4 * (start - oldest)
            call_kernel(job.product, scratch, 0, -(-(end - start) // PANEL_ROWS), 0)

        for row in range(rows):
            row_scores, own = scores + row * score_stride, first_position + row // job.sharing - oldest
            if job.cap:
                soften(row_scores, padded, job.cap)
            for past in range(own - job.window + 1):
                floats_at(row_scores)[past] = -np.inf
            for future in range(own + 1, padded):
                floats_at(row_scores)[future] = -np.inf
            sums[row] = exponentiate(row_scores, padded)

        # A head that is no whole panel reads on into the next token's values; those outputs go unused.
        product.block_stride, product.column_stride = BLOCK_ROWS * number, size * number
        product.input_stride, product.scale = score_stride, 1
        product.out, product.out_stride = mixed, 4 * wide
        for block_start in block_starts:
            start, end = max(block_start, oldest), min(block_start + BLOCK_TOKENS, seen)
            product.weights = _values_at(job, start, key_head)
            product.inputs, product.columns = scores + 4 * (start - oldest), end - start
            call_kernel(job.product, scratch, 0, wide // PANEL_ROWS, 0)
            product.residual, product.residual_stride = mixed, 4 * wide

        for row in range(rows):
            token, head = first_token + row // job.sharing, key_head * job.sharing + row % job.sharing
            out, total = floats_at(job.out + token * job.query_stride + 4 * head * size), sums[row]
            row_mixed = floats_at(mixed + 4 * row * wide)
            for channel in range(size):
                out[channel] = row_mixed[channel] / total


ATTEND_KERNEL = Kernel("attend", _attend)
