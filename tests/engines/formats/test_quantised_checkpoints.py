"""GPTQ, AWQ and EXL2 against writers that share no code with the readers, and against transformers."""

import json
from functools import partial
from itertools import cycle

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from engines.errors import LaminaError
from engines.formats.codes import PADDING, stack
from engines.formats.packed import PackedMatrix, pack_codes
from engines.formats.readers.opening import open_reader
from engines.formats.readers.settings import require_readable
from engines.layers.parts import Tensor
from engines.protocol import Load
from engines.runtime.loading import load
from engines.task import Task
from tests.support.checkpoints import as_tensors, awq, exl2, gptq, oldest_gptq, quantised_copy
from tests.support.models import oracle, oracle_logits, prepare_here, save_tiny_model

VERSIONS = {"1": {}, "2": {"checkpoint_format": "gptq_v2"}, "early": {"meta": {"quantizer": ["gptqmodel:2.2.0"]}}}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def read_back(tmp_path):
    """One matrix through a file, the reader and the packer, in blocks that start in the middle of words."""

    def read(arrays, weights, **settings):
        (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))
        save_file(as_tensors("matrix", arrays), tmp_path / "model.safetensors")
        reader, tensor = open_reader(tmp_path, ["model.safetensors"]), Tensor("matrix.weight", weights.shape)
        layout, blocks = reader.layout(tensor), [reader.read(tensor, 0, 13), reader.read(tensor, 13, len(weights))]
        ranges = tuple(pack_codes(stack(pieces)) for pieces in zip(*blocks, strict=True))
        for promised, found in zip(layout, ranges, strict=True):
            assert promised.packed_shape(len(weights)) == found.data.shape
            assert (promised.encoding, promised.ordered) == (found.encoding, found.order is not None)
        matrix = PackedMatrix(*weights.shape, ranges)
        np.testing.assert_array_equal(matrix.unpack(), weights.astype(np.float32))
        return matrix

    return read


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("symmetric", [False, True])
def test_gptq_zeros_at_every_width(read_back, rng, bits, version, symmetric):
    written = gptq(rng, 96, 128, bits, version=version, symmetric=symmetric)
    matrix = read_back(*written, sym=symmetric, **VERSIONS[version])
    assert matrix.ranges[0].encoding.name == f"int{bits}" + "_zeros" * (not symmetric)


@pytest.mark.parametrize("version", VERSIONS)
def test_symmetric_zeros_need_no_stated_version(read_back, rng, version):
    assert read_back(*gptq(rng, 32, 64, 3, symmetric=True, version=version)).ranges[0].encoding.name == "int3"


@pytest.mark.parametrize("act_order", [False, True])
@pytest.mark.parametrize(
    ("columns", "group", "span", "stored"),
    [
        (256, 128, 128, 256),
        (512, 256, 128, 512),
        (192, 128, 64, 192),
        (160, -1, 32, 160),
        (96, 16, 32, 192),
        (96, 48, 64, 128),
        (100, 32, 32, 128),
    ],
)
def test_gptq_groups_of_any_size(read_back, rng, columns, group, span, stored, act_order):
    (only,) = read_back(*gptq(rng, 41, columns, group=group, act_order=act_order)).ranges
    assert (only.encoding.span, only.columns) == (span, stored)
    assert (only.order is None) == (stored == columns and (group == -1 or not act_order))
    if only.order is not None:
        assert sorted(only.order[only.order != PADDING]) == list(range(columns))
        assert all((np.diff(inputs[inputs != PADDING]) > 0).all() for inputs in only.order.reshape(-1, span))


@pytest.mark.parametrize(("columns", "group"), [(256, 64), (320, 128), (960, 128), (384, 96), (96, -1)])
def test_an_unstated_group_size_is_inferred(read_back, rng, columns, group):
    arrays, weights = gptq(rng, 32, columns, 3, group, g_idx=False)
    without = read_back(arrays, weights)
    assert read_back(arrays | {"g_idx": np.zeros(columns, np.int32)}, weights).ranges[0].columns == without.columns


def test_a_group_size_that_the_shapes_leave_open_must_be_stated(read_back, rng):
    written = gptq(rng, 32, 96, group=48, g_idx=False)
    read_back(*written, group_size=48)
    with pytest.raises(LaminaError, match="size the model does not state"):
        read_back(*written)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_other_scales_are_rounded_to_float16(rng, tmp_path, dtype):
    tensors = as_tensors("matrix", gptq(rng, 32, 64)[0])
    scales = tensors["matrix.scales"] = torch.from_numpy(rng.uniform(0, 1e-4, (2, 32))).to(dtype)
    (tmp_path / "config.json").write_text("{}")
    save_file(tensors, tmp_path / "model.safetensors")
    (codes,) = open_reader(tmp_path, ["model.safetensors"]).read(Tensor("matrix.weight", (32, 64)), 0, 32)
    np.testing.assert_array_equal(codes.scales, scales.half().T)


def test_settings_in_a_file_of_their_own_come_first(read_back, rng, tmp_path):
    (tmp_path / "quantize_config.json").write_text('{"checkpoint_format": "gptq_v2"}')
    read_back(*gptq(rng, 32, 64, version="2"), format="gptq")
    (tmp_path / "quantize_config.json").rename(tmp_path / "quant_config.json")
    (tmp_path / "quant_config.json").write_text('{"zero_point": true, "w_bit": 4, "version": "GEMV"}')
    with pytest.raises(LaminaError, match="AWQ with the gemv layout"):
        read_back(*awq(rng, 32, 64))


@pytest.mark.parametrize("group", [16, 64, 128])
def test_awq(read_back, rng, group):
    (only,) = read_back(*awq(rng, 40, 256, group), quant_method="awq", version="GEMM", group_size=group).ranges
    assert only.encoding.span == max(32, group)


def test_exl2_has_one_range_for_each_width(read_back, rng):
    groups = [(8, 32), (6, 128), (6, 128), (5, 64), (4, 32), (4, 32), (3, 32), (2, 64)]
    ranges = read_back(*exl2(rng, 45, 608, groups), quant_method="exl2", bits=4.25).ranges
    names = ["int8", "int6_span128", "int5_span64", "int4", "int3", "int2"]
    assert [each.encoding.name for each in ranges] == names
    assert sorted(np.concatenate([each.order for each in ranges])) == list(range(608))


def changed(part, change):
    return lambda arrays: arrays.update({part: change(arrays[part].copy())})


def with_first(part, value, place=0):
    return lambda arrays: arrays[part].put(place, value)


FAULTS = [
    (gptq, "qzeros is missing", lambda arrays: arrays.pop("qzeros")),
    (gptq, "qweight has the type I16", changed("qweight", lambda a: a.astype(np.int16))),
    (gptq, "qweight has the shape", changed("qweight", np.ravel)),
    (gptq, "qweight has the shape", changed("qweight", lambda a: a[:0])),
    (gptq, "scales has the shape", changed("scales", lambda a: a[:, 1:])),
    (gptq, "qzeros has the shape", changed("qzeros", lambda a: a[1:])),
    (gptq, "at 2, 3, 4 or 8 bits", changed("qweight", lambda a: a[1:])),
    (gptq, "g_idx has the type F32", changed("g_idx", lambda a: a.astype(np.float32))),
    (gptq, "group that has no scales", with_first("g_idx", 4)),
    (gptq, "group that has no scales", with_first("g_idx", -1)),
    (gptq, "group that has no scales", changed("g_idx", lambda a: a.astype(np.int64) - 1)),
    (gptq, "invalid numbers", with_first("scales", np.nan)),
    (gptq, "invalid numbers", changed("scales", lambda a: a.astype(np.float32) + 1e6)),
    (awq, "qzeros has the shape", changed("qzeros", lambda a: a[:, 1:])),
    (awq, "do not match its config", changed("qweight", lambda a: a[:64])),
    (oldest_gptq, "is missing", lambda arrays: None),
    (exl2, "each input once", changed("q_invperm", lambda a: np.maximum(a, 1))),
    (exl2, "each input once", with_first("q_invperm", 128)),
    (exl2, "q_scale has the shape", changed("q_scale", lambda a: a[1:])),
    (exl2, "q_groups has the shape", changed("q_groups", lambda a: a[2:])),
    (exl2, "falling order", with_first("q_groups", 0)),
    (exl2, "falling order", with_first("q_groups", 7)),
    (exl2, "falling order", with_first("q_groups", 2)),
    (exl2, "q_groups does not fit", with_first("q_groups", 3, place=1)),
    (exl2, "q_groups does not fit", with_first("q_groups", -1, place=3)),
    (exl2, "q_groups does not fit", changed("q_weight", lambda a: a[:-1])),
    (exl2, "invalid numbers", with_first("q_scale_max", np.inf)),
]


@pytest.mark.parametrize(("write", "words", "damage"), FAULTS)
def test_a_damaged_matrix_is_refused_with_the_cause(read_back, rng, write, words, damage):
    arrays, weights = write(rng, 64, 128)
    damage(arrays)
    with pytest.raises(LaminaError, match=words):
        read_back(arrays, weights)


def test_act_order_without_its_groups_is_refused(read_back, rng):
    with pytest.raises(LaminaError, match="g_idx is missing"):
        read_back(*gptq(rng, 32, 64, act_order=True, g_idx=False), desc_act=True)


def test_exl2_may_have_padding_but_no_further_rows(read_back, rng):
    arrays, weights = exl2(rng, 64, 96)
    with pytest.raises(LaminaError, match="do not match its config"):
        read_back(arrays, weights[:32])


REFUSED = {
    "as fp8": {"quant_method": "fp8"},
    "as compressed-tensors": {"quant_method": "compressed-tensors", "format": "pack-quantized"},
    "as exl3": {"quant_method": "exl3"},
    "as bitsandbytes": {"load_in_8bit": True},
    "GPTQ with the marlin layout": {"quant_method": "gptq", "checkpoint_format": "marlin"},
    "the marlin layout": {"is_marlin_format": True},
    "the bitblas layout": {"method": "gptq", "format": "bitblas"},
    "the gptq_p layout": {"quant_method": "gptq", "format": "gptq_p"},
    "int16 words": {"quant_method": "gptq", "pack_dtype": "int16"},
    "GPTQ with 5 bits": {"quant_method": "gptq", "bits": 5},
    "GPTQ with rotation": {"quant_method": "gptq", "rotation": "hadamard"},
    "AWQ with the gemv_fast layout": {"quant_method": "awq", "version": "gemv_fast"},
    "AWQ with the llm-awq layout": {"quant_method": "awq", "backend": "llm-awq"},
    "AWQ with 3 bits": {"zero_point": True, "w_bit": 3},
    "group_size must be": {"quant_method": "gptq", "group_size": "128"},
    "quantization_config must be": ["gptq"],
}


@pytest.mark.parametrize("words", REFUSED)
def test_other_kinds_are_refused_by_name_from_the_config_alone(words):
    fields = {"quantization_config": REFUSED[words]}
    for config in (fields, {"text_config": fields}):
        with pytest.raises(LaminaError, match=words):
            require_readable(config)


def test_mlx_is_not_taken_for_gptq():
    settings = {"group_size": 64, "bits": 4}
    with pytest.raises(LaminaError, match="as mlx"):
        require_readable({"quantization": settings, "quantization_config": settings})


_SIZES = {"hidden_size": 96, "intermediate_size": 160, "num_hidden_layers": 2, "dtype": torch.float32}
_TOKENS = np.random.default_rng(0).integers(3, 300, 40).tolist()


def dynamic():
    writers = cycle([partial(gptq, bits=8, group=-1), partial(gptq, bits=2, group=16), partial(gptq, bits=3, group=64)])
    return lambda *size: next(writers)(*size)


def with_bias(value):
    def write(rng, rows, columns):
        arrays, weights = gptq(rng, rows, columns, g_idx=False)
        return arrays | {"bias": np.full(rows, value, np.float16)}, weights

    return write


def assert_same_logits(plain, shards, kernels):
    expected = oracle_logits(oracle(plain), _TOKENS)
    for backend, most in (("torch", 0.002), ("cpu", 0.05)):  # the cache is float16, and the kernels' inputs are 8-bit
        session = load(Load(str(shards), backend), kernels, Task())
        errors = session.decoder.feed(_TOKENS, Task(), keep=len(_TOKENS)) - expected
        assert np.median(np.linalg.norm(errors, axis=1) / np.linalg.norm(expected, axis=1)) < most
        session.close()


_GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
_ACT_ORDER = partial(gptq, act_order=True)
MODELS = {
    "llama with a quantised head": ({}, _ACT_ORDER, _GPTQ | {"desc_act": True, "lm_head": True}),
    "llama with settings for each module": ({}, dynamic(), _GPTQ | {"dynamic": {"+:.*mlp.*": {"bits": 2}}}),
    "phi3 with fused projections": ({}, _ACT_ORDER, _GPTQ),
    "mixtral": ({"num_local_experts": 3}, partial(gptq, symmetric=True), _GPTQ),
    "qwen2 as AWQ": ({"tie_word_embeddings": True}, awq, {"quant_method": "awq", "version": "gemm"}),
    "llama as EXL2 with a padded head": ({}, exl2, {"quant_method": "exl2", "bits": 4.25}),
}


@pytest.mark.parametrize("name", MODELS)
def test_logits_are_those_of_transformers_on_the_dequantised_weights(name, tmp_path, kernels):
    changes, write, settings = MODELS[name]
    plain = save_tiny_model(tmp_path / "plain", family=name.split()[0], **_SIZES, **changes)
    source = quantised_copy(plain, tmp_path / "source", write, settings, head="head" in name)
    assert_same_logits(plain, prepare_here(source, tmp_path / "shards"), kernels)


@pytest.mark.parametrize("write", [with_bias(0), oldest_gptq, partial(oldest_gptq, bits=3)])
def test_a_bare_pytorch_file_needs_no_settings(write, tmp_path, kernels):
    plain = save_tiny_model(tmp_path / "plain", **_SIZES)
    source = quantised_copy(plain, tmp_path / "source", write)
    torch.save(load_file(source / "model.safetensors"), source / "4bit.pt")
    (source / "model.safetensors").unlink()
    assert_same_logits(plain, prepare_here(source, tmp_path / "shards"), kernels)


def test_a_bias_that_the_config_does_not_name_is_refused_unless_it_is_zero(tmp_path):
    source = quantised_copy(save_tiny_model(tmp_path / "plain", **_SIZES), tmp_path / "source", with_bias(0.1))
    with pytest.raises(LaminaError, match=r"such as .*\.bias"):
        prepare_here(source, tmp_path / "shards")


def test_two_quantised_copies_are_never_mixed(tmp_path, rng):
    (tmp_path / "config.json").write_text("{}")
    for name in ("a.safetensors", "b.safetensors"):
        save_file(as_tensors("matrix", gptq(rng, 32, 64)[0]), tmp_path / name)
    with pytest.raises(LaminaError, match="several quantised copies"):
        open_reader(tmp_path, ["a.safetensors", "b.safetensors"])
