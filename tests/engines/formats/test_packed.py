import numpy as np
import pytest
import torch

from engines.formats.encodings import ENCODINGS, stored_bytes
from engines.formats.packed import PackedMatrix, pack_floats, pack_integers, pad
from engines.formats.quantiser import quantise

INTEGERS = [encoding for encoding in ENCODINGS.values() if encoding.is_integer]


@pytest.mark.parametrize("encoding", INTEGERS, ids=lambda encoding: encoding.name)
def test_any_rows_of_integer_codes_come_back(encoding):
    random = np.random.default_rng(encoding.bits)
    codes = random.integers(0, 1 << encoding.bits, (128, 96), np.uint8)
    scales = random.normal(size=(128, 3)).astype(np.float16)
    matrix = PackedMatrix(encoding, 70, 65, pack_integers(codes, scales, encoding))
    expected = (codes.astype(np.float32) - 2 ** (encoding.bits - 1)) * scales.astype(np.float32).repeat(32, axis=1)
    assert np.array_equal(matrix.unpack(), expected[:70, :65])
    assert np.array_equal(matrix.unpack(np.array([69, 0, 69])), expected[[69, 0, 69], :65])
    assert matrix.data.nbytes == stored_bytes((70, 65), encoding) == 128 * 96 * (encoding.bits + 0.5) / 8


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_floats_come_back_exactly(name):
    weights = torch.randn(70, 65, generator=torch.manual_seed(0)).to(getattr(torch, name)).float().numpy()
    assert np.array_equal(
        PackedMatrix(ENCODINGS[name], 70, 65, pack_floats(pad(weights), ENCODINGS[name])).unpack(), weights
    )


def test_the_stored_layout_is_the_documented_one():
    """Users' shards depend on it. Row 17 is lane 1 of block 1; column 45 is byte 1 of step 3 of group 1."""
    codes, scales = np.zeros((64, 64), np.uint8), np.zeros((64, 2), np.float16)
    codes[17, 45], scales[17, 1] = 0b10110, 1.0
    expected = np.zeros((4, 2, 352), np.uint8)
    expected[1, 1, 1 * 64 + 5] = 0b0110 << 4  # the 4-bit plane: line 1, upper half
    expected[1, 1, 4 * 64 + 5] = 1 << 3  # the 1-bit plane: line 4, bit 3
    expected[1, 1, 5 * 64 + 3] = 0x3C  # the high byte of the second scale
    assert np.array_equal(pack_integers(codes, scales, ENCODINGS["int5"]), expected)


def restored(weights, encoding):
    return PackedMatrix(encoding, *weights.shape, pack_integers(*quantise(weights, encoding), encoding)).unpack()


@pytest.mark.parametrize("encoding", INTEGERS, ids=lambda encoding: encoding.name)
def test_searched_scales_beat_plain_rounding(encoding):
    weights = np.random.default_rng(0).standard_t(5, (64, 512)).astype(np.float32) * 0.02
    groups = weights.reshape(-1, 32)
    scales = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1) / -encoding.zero
    plain = np.rint(groups / scales).clip(-encoding.zero, encoding.zero - 1) * scales
    assert np.square(restored(weights, encoding) - weights).sum() < 0.95 * np.square(plain - groups).sum()


@pytest.mark.parametrize("size", [0.0, 1e-30, 1e-9, 1e-3, 6e4, 3e38])
def test_weights_of_any_size_stay_finite_and_keep_their_sign(size):
    weights = np.random.default_rng(0).uniform(-size, size, (64, 32)).astype(np.float32)
    result = restored(weights, ENCODINGS["int4"])
    assert np.isfinite(result).all()
    assert (np.sign(result) * np.sign(weights) >= 0).all()
    if size < 1e5:
        assert np.abs(result - weights).max() <= size / 4 + 1e-7
