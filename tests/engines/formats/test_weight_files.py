import json

import pytest

from engines.errors import LaminaError
from engines.formats.weight_files import choose_gguf, weight_files

PARTS = "model-00001-of-00002.safetensors model-00002-of-00002.safetensors"
BIN_PARTS = "pytorch_model-00001-of-00002.bin pytorch_model-00002-of-00002.bin"
EXL2_PARTS = "output-00001-of-00002.safetensors output-00002-of-00002.safetensors"


@pytest.fixture
def find(tmp_path):
    def find(present, chosen=None, indexed=""):
        (tmp_path / "index").write_text(json.dumps({"weight_map": dict(enumerate(indexed.split()))}))
        return " ".join(weight_files({"config.json", *present.split()}, lambda name: tmp_path / "index", chosen))

    return find


@pytest.mark.parametrize(
    ("wanted", "others", "indexed"),
    [
        ("model.safetensors", "pytorch_model.bin x.gguf tuned.safetensors", ""),
        (PARTS, f"consolidated.safetensors {BIN_PARTS}", ""),
        ("a.safetensors b.safetensors", "c.safetensors model.safetensors.index.json", "a.safetensors b.safetensors"),
        ("model-00000-of-00001.safetensors model-00001-of-00001.safetensors", "", ""),
        ("part1.safetensors part2.safetensors", "", ""),
        (EXL2_PARTS, "cal_data.safetensors model.safetensors.index.json", PARTS),
        ("gptq_model-4bit-128g.safetensors", "pytorch_model.bin.index.json", BIN_PARTS),
        ("pytorch_model.bin", "training_args.bin adapter_model.safetensors", ""),
        (BIN_PARTS, "training_args.bin optimizer.pt scheduler.pt rng_state.pth", ""),
        ("a.bin b.bin", "c.bin pytorch_model.bin.index.json", "a.bin b.bin"),
        ("llama-7b-4bit.pt", "training_args.bin optimizer.pt", ""),
        ("x-Q2_K.gguf", "mmproj-F16.gguf imatrix.gguf training_args.bin", ""),
        ("Q4_K_M/x-00001-of-00002.gguf Q4_K_M/x-00002-of-00002.gguf", "x-Q8_0.gguf", ""),
    ],
)
def test_the_weights_are_told_from_the_rest(find, wanted, others, indexed):
    assert find(f"{wanted} {others}", indexed=indexed) == wanted


@pytest.mark.parametrize(
    ("words", "present", "chosen", "indexed"),
    [
        ("no weights", "training_args.bin optimizer.pt mmproj-F16.gguf", None, ""),
        ("several models", "4bit-32g.safetensors 4bit-128g.safetensors", None, ""),
        ("several models", "llama-Q4_K_M.gguf qwen-Q4_K_M.gguf", None, ""),
        ("00002-of-00002.bin is missing", BIN_PARTS.split()[0], None, ""),
        ("../b.bin is missing", "a.bin pytorch_model.bin.index.json", None, "a.bin ../b.bin"),
        ("no file named ../x.gguf", "x.gguf", "../x.gguf", ""),
        ("cannot read README.md", "README.md", "README.md", ""),
    ],
)
def test_what_is_missing_or_unclear_is_explained(find, words, present, chosen, indexed):
    with pytest.raises(LaminaError, match=words):
        find(present, chosen, indexed)


def test_a_gguf_file_is_chosen_by_the_quality():
    kinds = ("BF16", "IQ2_XXS", "Q4_0", "Q4_K_M", "Q4_K_S", "Q8_0", "UD-Q4_K_XL", "UD-Q8_K_XL")
    names = [*(f"Qwen3.5-4B-{kind}.gguf" for kind in kinds), "mmproj-BF16.gguf", "imatrix_unsloth.gguf"]
    chosen = [choose_gguf(names, quality) for quality in ("small", "balanced", "best", "original")]
    assert chosen == [f"Qwen3.5-4B-{kind}.gguf" for kind in ("Q4_0", "Q4_K_M", "Q8_0", "BF16")]
    assert choose_gguf(["x.q2_k.gguf", "x.q5_k_m-imatrix.gguf"], "balanced") == "x.q5_k_m-imatrix.gguf"
