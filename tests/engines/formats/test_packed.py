import numpy as np
import pytest
import torch

from engines.formats.codes import PADDING, Codes
from engines.formats.encodings import ENCODINGS, plain, stored_bytes
from engines.formats.packed import PackedMatrix, pack_codes, pack_floats
from tests.support.matrices import INTEGERS, random_codes


@pytest.mark.parametrize("name", INTEGERS)
def test_any_rows_of_integer_codes_come_back(name):
    codes = random_codes(np.random.default_rng(0), name, 70, 300)
    matrix, expected = PackedMatrix(70, 300, (pack_codes(codes),)), codes.weights()[:, :300]
    assert np.array_equal(matrix.unpack(), expected)
    assert np.array_equal(matrix.unpack(np.array([69, 0, 69])), expected[[69, 0, 69]])
    assert matrix.ranges[0].data.nbytes == stored_bytes((70, 300), plain(codes.encoding, 300))


@pytest.mark.parametrize(
    ("name", "size"), [("int4", 144), ("q2_k", 84), ("q3_k", 110), ("q4_k", 144), ("q5_k", 176), ("q6_k", 210)]
)
def test_256_weights_take_the_bytes_that_they_take_in_gguf(name, size):
    assert stored_bytes((64, 256), plain(ENCODINGS[name], 256)) == 64 * size


def test_ranges_put_their_columns_where_their_orders_say():
    random = np.random.default_rng(0)
    order = random.permutation(np.array([*range(90), *[PADDING] * 6], np.int32))
    parts = random_codes(random, "int6", 5, 32, order=order[:32]), random_codes(random, "int3", 5, 64, order=order[32:])
    stored = np.hstack([part.weights() for part in parts])
    assert np.array_equal(PackedMatrix(5, 90, tuple(map(pack_codes, parts))).unpack(), stored[:, order.argsort()[6:]])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_floats_come_back_exactly(name):
    weights = torch.randn(70, 65, generator=torch.manual_seed(0)).to(getattr(torch, name)).float().numpy()
    assert np.array_equal(PackedMatrix(70, 65, (pack_floats(weights, ENCODINGS[name]),)).unpack(), weights)


def test_the_stored_layout_is_the_documented_one():
    """Users' shards depend on it. Row 17 is lane 1 of block 1; column 45 is byte 1 of step 3 of group 1."""
    codes, scales = np.zeros((64, 64), np.uint8), np.zeros((64, 2), np.float16)
    codes[17, 45], scales[17, 1] = 0b10110, 1.0
    expected = np.zeros((4, 2, 352), np.uint8)
    expected[1, 1, 1 * 64 + 5] = 0b0110 << 4  # the 4-bit plane: line 1, upper half
    expected[1, 1, 4 * 64 + 5] = 1 << 3  # the 1-bit plane: line 4, bit 3
    expected[1, 1, 5 * 64 + 3] = 0x3C  # the high byte of the second scale
    assert np.array_equal(pack_codes(Codes(ENCODINGS["int5"], codes, scales)).data, expected)


def test_the_stored_layout_of_offsets_and_sub_scales_is_the_documented_one():
    codes = random_codes(np.random.default_rng(0), "q4_k", 64, 256).map_rows(np.zeros_like)
    codes.codes[1, 32], codes.offsets[1, 0], codes.sub_scales[1, 0, 5] = 7, 1.0, 0b101101
    expected = np.zeros((4, 1, 2304), np.uint8)
    expected[0, 0, 256 + 256 + 4] = 7  # the second group's first line
    expected[0, 0, 32 + 3] = 0x3C  # the minimums follow the scales
    expected[0, 0, 64 + 7], expected[0, 0, 128 + 4] = 0b01 << 6, 0b1011  # bits 30 to 35
    assert np.array_equal(pack_codes(codes).data, expected)
