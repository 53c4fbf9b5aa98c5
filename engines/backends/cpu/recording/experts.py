"""A mixture of experts, from its router's logits on."""

from collections.abc import Sequence

import numpy as np

from engines.backends.cpu import experts
from engines.backends.cpu.product import PRODUCT_BYTES
from engines.backends.cpu.program import Buffer, Step, record
from engines.backends.cpu.recording.stages import Inputs, Stages, job_limits
from engines.backends.operations import Experts, Norm, Projection
from engines.formats.packed import PackedMatrix


def record_experts(
    stages: Stages, hidden: Buffer, x: Buffer, logits: Buffer, norm: Norm, mixture: Experts, scale: float
) -> Buffer:
    program, tokens, count = stages.program, hidden.tokens, len(mixture.gates)
    row_count = tokens * mixture.chosen
    slot_count = min(count, row_count)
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
        logit_scale=mixture.logit_scale,
        share_scales=0 if mixture.share_scales is None else program.hold(mixture.share_scales),
        row_tokens=row_tokens.address,
        slots=slots.address,
        slot_count=slot_count,
        **tables,
    )
    program.need_scratch(max(experts.route_scratch_bytes(count), PRODUCT_BYTES))
    program.add_stage(Step(stages.compiler.address(experts.ROUTE_KERNEL), routing, 1))

    def multiply(inputs: Inputs, matrices: Sequence[PackedMatrix], out: Buffer) -> Step:
        one = stages.product(inputs, Projection(matrices[0]), out)
        one.arguments["weights"] = program.hold(np.array([program.hold(matrix.data) for matrix in matrices]))
        product = program.hold(one.arguments)
        grouped = record(experts.GROUPED, kernel=one.kernel, product=product, slots=slots.address, panels=one.items)
        limits = job_limits(inputs.buffer.width, row_count // slot_count)
        return Step(stages.compiler.address(experts.GROUPED_KERNEL), grouped, slot_count * one.items, *limits)

    zero, inner = mixture.gates[0].encoding.zero, mixture.gates[0].rows
    gate, up, down = (stages.floats(row_count, width) for width in (inner, inner, hidden.width))
    inputs = stages.add_inputs(x, zero, norm, order=row_tokens, may_bundle=False)
    program.add_stage(multiply(inputs, mixture.gates, gate), multiply(inputs, mixture.ups, up))
    inputs = stages.add_inputs(up, mixture.downs[0].encoding.zero, gate=(gate, mixture.activation), may_bundle=False)
    program.add_stage(multiply(inputs, mixture.downs, down))
    return stages.add_rows(hidden, down, scale, **tables)
