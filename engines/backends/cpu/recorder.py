"""The fused operations, recorded as stages of a program."""

from collections.abc import Sequence

import numpy as np

from engines.backends.cpu import attention, experts
from engines.backends.cpu.product import PRODUCT_BYTES, product_kernel
from engines.backends.cpu.program import Buffer, Step, record
from engines.backends.cpu.residual import ADD_ROWS, ADD_ROWS_KERNEL
from engines.backends.cpu.stages import Inputs, Stages, job_limits
from engines.backends.operations import Experts, Gate, Norm, Projection, Scoring
from engines.cache.key_values import BLOCK_TOKENS, CacheShape, KeyValueCache, blocks_for
from engines.formats.encodings import Encoding
from engines.formats.memory import address_of, allocate
from engines.formats.packed import Bytes, PackedMatrix
from engines.layers.rotary import Rotary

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


class Recorder:
    def __init__(self, stages: Stages) -> None:
        self._stages, self._program, self._address = stages, stages.program, stages.compiler.address
        self._turns: dict[tuple[Rotary, int], int] = {}

    def project(self, x: Buffer, norm: Norm, projections: Sequence[Projection]) -> list[Buffer]:
        stages = self._stages
        inputs = {zero: stages.add_inputs(x, zero, norm) for zero in {p.matrix.encoding.zero for p in projections}}
        outs = [stages.floats(x.tokens, projection.matrix.rows) for projection in projections]
        self._program.add_stage(
            *(stages.product(inputs[p.matrix.encoding.zero], p, out) for p, out in zip(projections, outs, strict=True))
        )
        return outs

    def add_projection(
        self, hidden: Buffer, x: Buffer, projection: Projection, scale: float, norm: Norm | None = None
    ) -> Buffer:
        return self._add(hidden, self._stages.add_inputs(x, projection.matrix.encoding.zero), projection, scale, norm)

    def add_gated(
        self,
        hidden: Buffer,
        gate: Buffer,
        up: Buffer,
        activation: Gate,
        down: Projection,
        scale: float,
        norm: Norm | None = None,
    ) -> Buffer:
        inputs = self._stages.add_inputs(up, down.matrix.encoding.zero, gate=(gate, activation))
        return self._add(hidden, inputs, down, scale, norm)

    def last(self, x: Buffer, tokens: int) -> Buffer:
        return Buffer(x.data[-tokens:], x.width, owner=x)

    def attend(self, queries: Buffer, keys: Buffer, values: Buffer, scoring: Scoring, cache: AddressedCache) -> Buffer:
        program, tokens, shape = self._program, queries.tokens, cache.shape
        sharing = queries.width // keys.width
        span = max(1, _QUERIES_PER_ITEM // sharing)
        out = self._stages.floats(tokens, queries.width)
        append = self._address(attention.append_kernel(cache.encoding.name))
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
            turns=self._turns_address(scoring.rotary, tokens),
            pairs=len(scoring.rotary.frequencies),
            query_norm=program.hold(query_norm.weight) if query_norm else 0,
            query_epsilon=query_norm.epsilon if query_norm else 0,
            key_norm=program.hold(key_norm.weight) if key_norm else 0,
            key_epsilon=key_norm.epsilon if key_norm else 0,
            blocks=program.hold(cache.addresses),
            number_bytes=cache.encoding.bits // 8,
            append=0 if tokens > span else append,
            product=self._address(product_kernel(cache.encoding.name)),
            zeros=self._stages.zeros(max(BLOCK_TOKENS, shape.head_size)),
            scale=scoring.scale,
            cap=scoring.cap or 0,
        )
        program.need_scratch(attention.scratch_bytes(span * sharing, shape.head_size, shape.context))
        if tokens > span:  # an item then reads keys that belong to other items
            program.add_stage(Step(append, arguments, shape.key_heads))
        items = shape.key_heads * -(-tokens // span)
        program.add_stage(Step(self._address(attention.ATTEND_KERNEL), arguments, items, largest_job=8))
        return out

    def add_experts(self, hidden: Buffer, norm: Norm, mixture: Experts, scale: float) -> Buffer:
        stages, program, tokens, count = self._stages, self._program, hidden.tokens, len(mixture.gates)
        row_count = tokens * mixture.chosen
        slot_count = min(count, row_count)
        [logits] = self.project(hidden, norm, [mixture.router])
        shares, rows, row_tokens = (stages.table(row_count) for _ in range(3))
        slots = stages.table(slot_count * experts.SLOT_FIELDS)
        tables = {"chosen": mixture.chosen, "shares": shares.address, "rows": rows.address}
        routing = record(
            experts.ROUTE,
            logits=logits.address,
            stride=logits.stride,
            tokens=tokens,
            experts=count,
            renormalise=mixture.renormalise,
            row_tokens=row_tokens.address,
            slots=slots.address,
            slot_count=slot_count,
            **tables,
        )
        program.need_scratch(max(experts.route_scratch_bytes(count), PRODUCT_BYTES))
        program.add_stage(Step(self._address(experts.ROUTE_KERNEL), routing, 1))

        def multiply(inputs: Inputs, matrices: Sequence[PackedMatrix], out: Buffer) -> Step:
            one = stages.product(inputs, Projection(matrices[0]), out)
            one.arguments["weights"] = program.hold(np.array([program.hold(matrix.data) for matrix in matrices]))
            product = program.hold(one.arguments)
            grouped = record(experts.GROUPED, kernel=one.kernel, product=product, slots=slots.address, panels=one.items)
            limits = job_limits(inputs.buffer.width, row_count // slot_count)
            return Step(self._address(experts.GROUPED_KERNEL), grouped, slot_count * one.items, *limits)

        zero, inner = mixture.gates[0].encoding.zero, mixture.gates[0].rows
        gate, up, down = (stages.floats(row_count, width) for width in (inner, inner, hidden.width))
        inputs = stages.add_inputs(hidden, zero, norm, order=row_tokens, may_bundle=False)
        program.add_stage(multiply(inputs, mixture.gates, gate), multiply(inputs, mixture.ups, up))
        inputs = stages.add_inputs(
            up, mixture.downs[0].encoding.zero, gate=(gate, mixture.activation), may_bundle=False
        )
        program.add_stage(multiply(inputs, mixture.downs, down))
        return self._add_rows(hidden, down, scale, **tables)

    def _add(self, hidden: Buffer, inputs: Inputs, projection: Projection, scale: float, norm: Norm | None) -> Buffer:
        stages, program = self._stages, self._program
        if norm is None:
            program.add_stage(stages.product(inputs, projection, hidden, add_scaled=scale))
            return hidden
        result = stages.floats(hidden.tokens, hidden.width)
        program.add_stage(stages.product(inputs, projection, result))
        return self._add_rows(hidden, stages.add_inputs(result, 0, norm).buffer, scale)

    def _add_rows(
        self, hidden: Buffer, source: Buffer, scale: float, chosen: int = 1, shares: int = 0, rows: int = 0
    ) -> Buffer:
        places = {"source": source.address, "stride": source.stride, "out": hidden.address, "out_stride": hidden.stride}
        arguments = record(ADD_ROWS, width=hidden.width, scale=scale, chosen=chosen, shares=shares, rows=rows, **places)
        self._program.add_stage(Step(self._address(ADD_ROWS_KERNEL), arguments, hidden.tokens))
        return hidden

    def _turns_address(self, rotary: Rotary, tokens: int) -> int:
        if (rotary, tokens) not in self._turns:
            turns = rotary.turns(0, tokens)
            self._program.before_run.append(lambda position: np.copyto(turns, rotary.turns(position, tokens)))
            self._turns[rotary, tokens] = address_of(turns)
        return self._turns[rotary, tokens]
