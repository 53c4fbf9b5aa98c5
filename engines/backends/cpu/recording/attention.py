"""Attention, and the cache as its kernels find it."""

import numpy as np

from engines.backends.cpu import attention
from engines.backends.cpu.product import product_kernel
from engines.backends.cpu.program import Buffer, Step, record
from engines.backends.cpu.recording.stages import Stages
from engines.backends.operations import Scoring
from engines.cache.key_values import BLOCK_TOKENS, CacheShape, KeyValueCache, blocks_for
from engines.formats.encodings import Encoding
from engines.formats.memory import address_of, allocate
from engines.formats.packed import Bytes

_QUERIES_PER_ITEM = 24  # tokens times query heads that share one reading of the keys


class AddressedCache(KeyValueCache):
    """Lists its blocks' addresses in a fixed table, so that recorded programs outlive its growth."""

    def __init__(self, shape: CacheShape, encoding: Encoding) -> None:
        addresses = np.zeros(blocks_for(shape.context), np.int64)

        def new_block(index: int) -> Bytes:
            block = allocate(shape.block_numbers * encoding.bits // 8)
            addresses[index] = address_of(block)
            return block

        super().__init__(shape, new_block)
        self.addresses, self.encoding = addresses, encoding


def record_attention(
    stages: Stages, queries: Buffer, keys: Buffer, values: Buffer, scoring: Scoring, cache: AddressedCache
) -> Buffer:
    program, tokens, shape = stages.program, queries.tokens, cache.shape
    sharing = queries.width // keys.width
    span = max(1, _QUERIES_PER_ITEM // sharing)
    out = stages.floats(tokens, queries.width)
    append = stages.compiler.address(attention.append_kernel(cache.encoding.name))
    query_norm, key_norm = scoring.query_norm, scoring.key_norm
    arguments = record(
        attention.ATTENTION,
        queries=queries.address,
        query_stride=queries.stride,
        keys=keys.address,
        values=values.address,
        key_stride=keys.stride,
        out=out.address,
        tokens=tokens,
        span=span,
        key_heads=shape.key_heads,
        sharing=sharing,
        head_size=shape.head_size,
        window=shape.window or shape.context,
        position=address_of(program.position),
        turns=stages.turns(scoring.rotary, tokens),
        pairs=len(scoring.rotary.frequencies),
        query_norm=program.hold(query_norm.weight) if query_norm else 0,
        query_epsilon=query_norm.epsilon if query_norm else 0,
        key_norm=program.hold(key_norm.weight) if key_norm else 0,
        key_epsilon=key_norm.epsilon if key_norm else 0,
        blocks=program.hold(cache.addresses),
        number_bytes=cache.encoding.bits // 8,
        append=0 if tokens > span else append,
        product=stages.compiler.address(product_kernel(cache.encoding.name)),
        zeros=stages.zeros(max(BLOCK_TOKENS, shape.head_size)),
        scale=scoring.scale,
        cap=scoring.cap or 0,
    )
    program.need_scratch(attention.scratch_bytes(span * sharing, shape.head_size, shape.context))
    if tokens > span:  # an item then reads keys that belong to other items
        program.add_stage(Step(append, arguments, shape.key_heads))
    items = shape.key_heads * -(-tokens // span)
    program.add_stage(Step(stages.compiler.address(attention.ATTEND_KERNEL), arguments, items, largest_job=8))
    return out
