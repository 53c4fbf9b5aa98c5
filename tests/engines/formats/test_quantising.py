from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from engines.formats.encodings import ENCODINGS
from engines.formats.index import read_index
from engines.formats.packed import PackedMatrix
from engines.formats.qualities import QUALITIES
from engines.formats.quantising.feedback import study
from engines.formats.quantising.rounding import round_plainly, round_with_feedback
from engines.protocol import Load
from engines.runtime.loading import load
from engines.task import Task
from tests.support.families import FAMILIES, TOKENS, config_of, read_on
from tests.support.models import oracle, oracle_logits, prepare_here, save_tiny_model


def restored(weights, bits=4, inputs=None, rotation=32):
    encoding = ENCODINGS[f"int{bits}"]
    if inputs is None:
        return PackedMatrix(*weights.shape, (round_plainly(weights, encoding),)).unpack()
    with ThreadPoolExecutor(2) as pool:
        feedback = study(inputs.astype(np.float32), rotation, pool)
    return PackedMatrix(*weights.shape, (round_with_feedback(weights, encoding, feedback),)).unpack()


@pytest.mark.parametrize("bits", range(2, 9))
def test_searched_scales_beat_plain_rounding(bits):
    weights, zero = np.random.default_rng(0).standard_t(5, (200, 512)).astype(np.float32) * 0.02, 1 << (bits - 1)
    groups = weights.reshape(-1, 32)
    scales = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1) / -zero
    plain = np.rint(groups / scales).clip(-zero, zero - 1) * scales
    assert np.square(restored(weights, bits) - weights).sum() < 0.95 * np.square(plain - groups).sum()


@pytest.mark.parametrize("size", [0.0, 1e-30, 1e-9, 1e-3, 6e4, 1e30])
def test_weights_of_any_size_stay_finite_and_keep_their_sign(size):
    weights = np.random.default_rng(0).uniform(-size, size, (64, 32)).astype(np.float32)
    result = restored(weights)
    assert np.isfinite(result).all()
    assert (np.sign(result) * np.sign(weights) >= 0).all()
    if size < 1e5:
        assert np.abs(result - weights).max() <= size / 4 + 1e-7


@pytest.mark.parametrize(("columns", "rotation"), [(90, 32), (1152, 128)])
def test_feedback_more_than_halves_the_error_on_inputs_that_it_has_not_seen(columns, rotation):
    random = np.random.default_rng(0)
    weights, mixing = random.normal(size=(70, columns)).astype(np.float32), random.normal(size=(10, columns))
    seen, unseen = (random.normal(size=(1500, 10)) @ mixing + random.normal(size=(1500, columns)) for _ in range(2))
    plain, calibrated = (restored(weights, 4, inputs, rotation) - weights for inputs in (None, seen))
    assert np.square(unseen @ calibrated.T).sum() < 0.45 * np.square(unseen @ plain.T).sum()


ODD_SAMPLES = {
    "none": lambda x: x[:0],
    "one token": lambda x: x[:1],
    "silent": lambda x: x * 0,
    "constant": lambda x: x * 0 + 1,
    "half of the columns silent": lambda x: x * (np.arange(256) % 2),
    "one loud token": lambda x: np.vstack([x[:1] * 1e6, x]),
    "one loud column": lambda x: x * np.r_[1e4, np.ones(255)],
    "huge": lambda x: x * 1e30,
    "tiny": lambda x: x * 1e-30,
    "not finite": lambda x: np.vstack([x[:1] * np.inf, x[:1] * np.nan, x]),
}


@pytest.mark.parametrize("sample", ODD_SAMPLES)
def test_a_misleading_sample_costs_other_inputs_little(sample):
    random = np.random.default_rng(0)
    weights, inputs = random.normal(size=(64, 256)).astype(np.float32), random.normal(size=(1500, 256))
    errors = [np.square(restored(weights, 4, x, 128) - weights).sum() for x in (None, ODD_SAMPLES[sample](inputs))]
    assert errors[1] < 3 * errors[0]


@pytest.mark.parametrize("name", [name for name in FAMILIES if " " not in name])
def test_calibrating_any_family_is_about_as_good_as_plain_rounding_or_better(name, tmp_path, kernels, monkeypatch):
    """Random weights leave little to gain, but a matrix that met the wrong inputs or factors would show."""
    source = save_tiny_model(tmp_path / "source", config_of(name))
    expected, errors = oracle_logits(oracle(source), TOKENS[:200]), []
    for calibrated in (True, False):
        monkeypatch.setitem(QUALITIES, "balanced", replace(QUALITIES["balanced"], calibrated=calibrated))
        shards = prepare_here(source, tmp_path / "shards", "balanced")
        assert any(each.rotation for layout in read_index(shards).layouts.values() for each in layout) == calibrated
        session = load(Load(str(shards)), kernels, Task())
        errors.append(np.median(np.linalg.norm(read_on(session.decoder, 200, 200) - expected, axis=1)))
        session.close()
    assert errors[0] < 1.3 * errors[1]
