"""The gated DeltaNet's convolution and rule."""

from collections.abc import Sequence

import numpy as np

from engines.backends.cpu import delta_rule
from engines.backends.cpu.program import Buffer, Step, record
from engines.backends.cpu.recording.stages import Stages
from engines.backends.cpu.rows import padded_length
from engines.backends.operations import DeltaRule
from engines.cache.recurrent import RecurrentState


def record_delta_rule(stages: Stages, inputs: Sequence[Buffer], rule: DeltaRule, state: RecurrentState) -> Buffer:
    (source, gates, strengths, steps), program, shape = inputs, stages.program, state.shape
    mixed, out = stages.floats(source.tokens, source.width), stages.floats(gates.tokens, gates.width)
    matrices = program.hold(state.memory)
    convolving = record(
        delta_rule.CONVOLUTION,
        source=source.address,
        out=mixed.address,
        stride=source.stride,
        tokens=source.tokens,
        channels=shape.channels,
        taps=program.hold(rule.taps),
        tap_count=shape.taps,
        history=matrices + 4 * shape.value_heads * shape.matrix_numbers,
    )
    applying = record(
        delta_rule.DELTA_RULE,
        mixed=mixed.address,
        mixed_stride=mixed.stride,
        gates=gates.address,
        out=out.address,
        stride=out.stride,
        strengths=strengths.address,
        steps=steps.address,
        head_stride=steps.stride,
        tokens=source.tokens,
        log_rates=program.hold(rule.log_rates),
        step_bias=program.hold(rule.step_bias),
        norm=program.hold(rule.norm.weight),
        epsilon=rule.norm.epsilon,
        ones=program.hold(np.ones(padded_length(shape.key_size), np.float32)),
        matrices=matrices,
        **vars(shape),
    )
    program.need_scratch(delta_rule.scratch_bytes(shape))
    address, stretches = stages.compiler.address, -(-shape.channels // delta_rule.ITEM_CHANNELS)
    program.add_stage(Step(address(delta_rule.CONVOLUTION_KERNEL), convolving, stretches))
    program.add_stage(Step(address(delta_rule.DELTA_RULE_KERNEL), applying, shape.value_heads))
    return out
