"""The gated delta rule, token by token, and the short convolution before it."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from engines.backends.cpu.emitter import F32, Emitter, Value, Variable, routine
from engines.backends.cpu.instructions import instruction_set
from engines.backends.cpu.kernels import Kernel, arguments, floats_at, record_at
from engines.backends.cpu.rows import apply_gate, copy_padded, normalise, padded_length
from engines.cache.recurrent import DeltaShape

# `taps` is [channels, tap_count], and `history` holds the inputs of the tap_count - 1 tokens before these.
CONVOLUTION = arguments("source out stride tokens channels taps tap_count history")
# `gates` and `out` share one stride, and `strengths` and `steps` another. `ones` is a vector of 1.0.
DELTA_RULE = arguments(
    "mixed mixed_stride gates out stride strengths steps head_stride tokens "
    "key_heads key_size value_heads value_size log_rates step_bias norm ones matrices",
    floats="epsilon",
)
ITEM_CHANNELS = 256
_UNIT_EPSILON = 1e-6
_VECTORS = 4  # of a matrix's columns, updated together


def scratch_bytes(shape: DeltaShape) -> int:
    vectors = 2 * padded_length(shape.key_size) + 2 * padded_length(shape.value_size)
    return 4 * max(vectors, (shape.taps + 1) * ITEM_CHANNELS)


@register_jitable
def _input_row(job: Any, token: int) -> int:
    return int(
        job.source + token * job.stride if token >= 0 else job.history + 4 * (token + job.tap_count - 1) * job.channels
    )


def _convolve(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, CONVOLUTION)
    total = floats_at(scratch)
    for start in range(first * ITEM_CHANNELS, last * ITEM_CHANNELS, ITEM_CHANNELS):
        count, stored = min(ITEM_CHANNELS, job.channels - start), floats_at(job.taps + 4 * start * job.tap_count)
        for tap in range(job.tap_count):
            taps = floats_at(scratch + 4 * (tap + 1) * ITEM_CHANNELS)
            for channel in range(count):
                taps[channel] = stored[channel * job.tap_count + tap]
        for token in range(job.tokens):
            out = job.out + token * job.stride + 4 * start
            for channel in range(padded_length(count)):
                total[channel], floats_at(out)[channel] = 0, 1
            for tap in range(job.tap_count):
                taps = floats_at(scratch + 4 * (tap + 1) * ITEM_CHANNELS)
                row = floats_at(_input_row(job, token + tap + 1 - job.tap_count) + 4 * start)
                for channel in range(count):
                    total[channel] += taps[channel] * row[channel]
            apply_gate(out, padded_length(count), scratch, 1.0, 0.0, 1.0)
        for token in range(1 - job.tap_count, 0):
            copy_padded(
                _input_row(job, job.tokens + token) + 4 * start, count, count, _input_row(job, token) + 4 * start
            )


@routine()
def _update(
    code: Emitter,
    matrix: Value,
    rows: Value,
    width: Value,
    query: Value,
    key: Value,
    values: Value,
    decay: Value,
    strength: Value,
) -> None:
    """matrix = decay * matrix, corrected by `strength` towards mapping key to values. Then values = query @ matrix.

    The matrix lies in strips of a few vectors' width, each of which stays in the nearest cache for both sweeps.
    """
    floats, query, key = instruction_set().floats, query.pointer(), key.pointer()
    strip_bytes = 4 * floats.count * _VECTORS
    places = range(0, strip_bytes, 4 * floats.count)
    with code.loop(0, width * 4, strip_bytes) as start:
        strip, own = matrix.pointer() + start * rows, values.pointer() + start
        recalled, read = ([Variable(code.constant(floats, 0.0)) for _ in places] for _ in range(2))
        with code.loop(0, rows) as row:
            for at, total in zip(places, recalled, strict=True):
                old = (strip + row * strip_bytes + at).load(floats)
                total.set(old.multiply_add((key + row * 4).load(F32), total.get()))
        changes = [
            ((own + at).load(floats) - total.get() * decay) * strength
            for at, total in zip(places, recalled, strict=True)
        ]
        with code.loop(0, rows) as row:
            for at, change, total in zip(places, changes, read, strict=True):
                cell = strip + row * strip_bytes + at
                new = change.multiply_add((key + row * 4).load(F32), cell.load(floats) * decay)
                cell.store(new)
                total.set(new.multiply_add((query + row * 4).load(F32), total.get()))
        for at, total in zip(places, read, strict=True):
            (own + at).store(total.get())


def _apply_rule(address: int, first: int, last: int, scratch: int) -> None:
    job = record_at(address, DELTA_RULE)
    key_size, value_size = job.key_size, job.value_size
    key_width, width = padded_length(key_size), padded_length(value_size)
    query, key = scratch, scratch + 4 * key_width
    values = key + 4 * key_width
    gate = values + 4 * width
    for head in range(first, last):
        key_head, rate = head // (job.value_heads // job.key_heads), math.exp(floats_at(job.log_rates)[head])
        for token in range(job.tokens):
            mixed = job.mixed + token * job.mixed_stride
            for target, place in ((query, key_head), (key, job.key_heads + key_head)):
                copy_padded(mixed + 4 * place * key_size, key_size, key_width, target)
                normalise(target, key_width, 1, job.ones, _UNIT_EPSILON)  # a "width" of 1 makes it a unit vector
            for channel in range(key_size):
                floats_at(query)[channel] *= np.float32(key_size**-0.5)
            copy_padded(mixed + 4 * (2 * job.key_heads * key_size + head * value_size), value_size, width, values)
            step = floats_at(job.steps + token * job.head_stride)[head] + floats_at(job.step_bias)[head]
            decay = math.exp(-rate * (max(step, 0) + math.log1p(math.exp(-abs(step)))))  # softplus, for any size
            strength = 1 / (1 + math.exp(-floats_at(job.strengths + token * job.head_stride)[head]))
            _update(job.matrices + 4 * head * key_size * width, key_size, width, query, key, values, decay, strength)
            at = token * job.stride + 4 * head * value_size
            copy_padded(job.gates + at, value_size, width, gate)
            normalise(values, width, value_size, job.norm, job.epsilon)
            apply_gate(values, width, gate, 1.0, 0.0, 1.0)
            copy_padded(values, value_size, value_size, job.out + at)


CONVOLUTION_KERNEL = Kernel("convolve", _convolve)  # its items are ITEM_CHANNELS channels each
DELTA_RULE_KERNEL = Kernel("delta_rule", _apply_rule)  # its items are value heads
