import random
import struct

import gguf
import numpy as np
import pytest

from engines.errors import LaminaError
from engines.formats.gguf.header import File, local_header, read_header
from tests.support.gguf_files import convert, write_gguf


def text(value):
    return struct.pack("<Q", len(value)) + value


def tensor(name=b"t", shape=(8,), kind=0, start=0):
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, start)


def file(entries=(), tensors=(), version=3, counts=None):
    counts = counts or (len(tensors), len(entries))
    return b"GGUF" + struct.pack("<IQQ", version, *counts) + b"".join([*entries, *tensors]) + bytes(128)


def parse(data):
    return read_header([File("x.gguf", len(data), lambda start, end: data[start:end])])


def test_a_header_is_read_as_the_gguf_package_reads_it(tiny_source, tmp_path):
    reference = gguf.GGUFReader(write_gguf(tmp_path / "x.gguf", *convert(tiny_source)))
    header = local_header(tmp_path, ["x.gguf"])
    assert header.metadata == {key: f.contents() for key, f in reference.fields.items() if not key.startswith("GGUF.")}
    expected = {each.name: (each.data.shape, each.data_offset, each.n_bytes) for each in reference.tensors}
    assert {name: (each.shape, each.start, each.size) for name, each in header.tensors.items()} == expected


FAULTS = [
    ("not a GGUF file", b""),
    ("not a GGUF file", b"version https://git-lfs.example\n"),
    ("GGUF version 1,", file(version=1)),
    ("little-endian", file(version=3 << 24)),
    ("more than 100,000 entries", file(counts=(1 << 60, 0))),
    ("more than 100,000 entries", file(counts=(0, 1 << 60))),
    ("header of over 128 MB", file([struct.pack("<Q", 1 << 62)])),
    ("more than 4,000,000 values", file([text(b"k") + struct.pack("<IIQ", 9, 8, 1 << 40)])),
    ("nested lists", file([text(b"k") + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 5000])),
    ("no known type", file([text(b"k") + struct.pack("<I", 77)])),
    ("power of two", file([text(b"general.alignment") + struct.pack("<II", 4, 0)])),
    ("a name twice", file(tensors=[tensor(), tensor(start=32)])),
    ("9 axes", file(tensors=[tensor(shape=(1,) * 9)])),
    ("impossible shape", file(tensors=[tensor(shape=(0, 4))])),
    ("impossible shape", file(tensors=[tensor(shape=(33,), kind=2)])),
    ("type number 99", file(tensors=[tensor(kind=99)])),
    ("misaligned", file(tensors=[tensor(start=4)])),
    ("overlap", file(tensors=[tensor(shape=(16,)), tensor(b"u", start=32)])),
    ("cut short", file(tensors=[tensor(shape=(1 << 62, 1 << 62))])),
    ("cut short", file(tensors=[tensor(start=1 << 63)])),
    ("cut short", file(tensors=[tensor()])[:40]),
]


@pytest.mark.parametrize(("words", "data"), FAULTS, ids=[words for words, _ in FAULTS])
def test_a_damaged_header_is_refused_with_the_cause(words, data):
    with pytest.raises(LaminaError, match=words):
        parse(data)


def test_random_damage_is_harmless_or_explained(tmp_path):
    metadata = {"general.architecture": "llama", "texts": ["a", "bc"], "numbers": [1.0, 2.0], "general.alignment": 32}
    data = write_gguf(tmp_path / "x.gguf", metadata, dict.fromkeys("ab", np.ones((2, 4), np.float32))).read_bytes()
    chance, refused = random.Random(0), 0
    for _ in range(2000):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.randrange(256)
        try:
            assert all(each.start + each.size <= len(data) for each in parse(bytes(damaged)).tensors.values())
        except LaminaError:
            refused += 1
    assert refused > 500
