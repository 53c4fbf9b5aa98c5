"""Every number type against the gguf package's decoder."""

import gguf
import numpy as np
import pytest

from engines.formats.gguf.header import local_header
from engines.formats.gguf.kinds import KINDS
from engines.formats.gguf.tensor import GgufTensor
from engines.formats.packed import pack_codes
from tests.support.gguf_files import write_gguf

ROWS, COLUMNS = 9, 512


def random_rows(kind):
    """Random bytes, but only blocks whose scales came out finite."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    count = ROWS * COLUMNS // weights
    blocks = np.random.default_rng(0).integers(0, 256, (4 * count, size), np.uint8)
    with np.errstate(all="ignore"):
        sane = np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)
    return blocks[sane][:count].reshape(ROWS, -1)


@pytest.mark.parametrize("number", KINDS, ids=lambda number: KINDS[number].name)
def test_a_tensor_has_exactly_the_numbers_that_the_gguf_package_decodes(number, tmp_path):
    kind = gguf.GGMLQuantizationType(number)
    rows = random_rows(kind)
    write_gguf(tmp_path / "t.gguf", {"general.architecture": "llama"}, {"t": (rows, kind)})
    stored = local_header(tmp_path, ["t.gguf"]).tensors["t"]
    tensor = GgufTensor(tmp_path, stored, stored.shape)
    found, [own] = tensor.read(2, ROWS), tensor.layout
    assert isinstance(found, list) == (stored.kind.is_quantised and stored.kind.kept)
    if isinstance(found, list):
        assert found[0].encoding == own.encoding
        assert own.packed_shape(16)[2] <= 16 * (stored.kind.block_bytes + 2)
        found = pack_codes(*found).unpack(np.arange(ROWS - 2))
    np.testing.assert_array_equal(found, gguf.dequantize(rows, kind)[2:])
