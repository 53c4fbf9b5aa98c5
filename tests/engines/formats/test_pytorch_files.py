import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from engines.errors import LaminaError
from engines.formats.preparing import prepare
from engines.formats.readers.arrays import list_arrays
from engines.protocol import Prepare
from engines.task import Task


def shards_from(source, files, target):
    prepare(Prepare(str(source), files, "", str(target), "original"), Task())
    return {path.name: path.read_bytes() for path in target.glob("*.safetensors")}


@pytest.mark.parametrize("is_archive", [True, False])
def test_single_and_split_files_give_the_same_shards_as_safetensors(source, tmp_path, is_archive):
    expected = shards_from(source, ["model.safetensors"], tmp_path / "expected")
    entries = list(load_file(source / "model.safetensors").items())
    for name, part in {"whole.pt": [*entries, ("step", 5)], "1.bin": entries[:9], "2.bin": entries[9:]}.items():
        torch.save(dict(part), source / name, _use_new_zipfile_serialization=is_archive)
    assert shards_from(source, ["whole.pt"], tmp_path / "whole") == expected
    assert shards_from(source, ["1.bin", "2.bin"], tmp_path / "split") == expected


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_views_of_one_storage_are_read_as_they_look(tmp_path, dtype):
    whole = torch.arange(240).reshape(12, 20).to(dtype)
    views = {"turned": whole.T, "sparse": whole[1::2, 3::4], "column": whole[:, 7], "learnt": torch.nn.Parameter(whole)}
    torch.save(views, tmp_path / "views.bin")
    arrays = list_arrays(tmp_path / "views.bin")
    for name, view in views.items():
        np.testing.assert_array_equal(arrays[name].read(1, 5), view[1:5].detach().float())


@pytest.mark.parametrize("is_archive", [True, False])
def test_code_in_a_file_is_never_run(tmp_path, is_archive):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Trap()}, tmp_path / "trap.bin", _use_new_zipfile_serialization=is_archive)
    with pytest.raises(LaminaError, match="could run code"):
        list_arrays(tmp_path / "trap.bin")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("is_archive", [True, False])
@pytest.mark.parametrize("kept", [0, 10, 2000, -30])
def test_a_file_that_is_cut_short_is_refused(tmp_path, is_archive, kept):
    path = tmp_path / "cut.bin"
    torch.save({"weight": torch.ones(1000)}, path, _use_new_zipfile_serialization=is_archive)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(LaminaError, match="damaged"):
        list_arrays(path)


def test_a_recompressed_archive_is_refused(tmp_path):
    torch.save({"a": torch.ones(10), "b": torch.arange(1000.0)}, tmp_path / "plain.bin")
    with (
        zipfile.ZipFile(tmp_path / "plain.bin") as plain,
        zipfile.ZipFile(tmp_path / "small.bin", "w", zipfile.ZIP_DEFLATED) as small,
    ):
        for name in plain.namelist():
            small.writestr(name, plain.read(name))
    with pytest.raises(LaminaError, match="damaged"):
        list_arrays(tmp_path / "small.bin")


NOT_WEIGHTS = {
    "a list": [torch.ones(3)],
    "a tensor": torch.ones(3),
    "nested": {"model": {"weight": torch.ones(3)}},
    "one number posing as many": {"weight": torch.ones(1).expand(1 << 20, 1 << 20)},
    "without numbers": {"weight": torch.ones(3, device="meta")},
    "sparse": {"weight": torch.eye(3).to_sparse()},
}


@pytest.mark.parametrize("name", NOT_WEIGHTS)
def test_other_contents_are_refused(tmp_path, name):
    torch.save(NOT_WEIGHTS[name], tmp_path / "other.pt")
    with pytest.raises(LaminaError, match="plain list of tensors"):
        list_arrays(tmp_path / "other.pt")
