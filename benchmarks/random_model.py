"""Writes a model of a published shape with random weights, which runs as fast as the real one.

python -m benchmarks.random_model SHAPE FOLDER
"""

import argparse
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # one that llama.cpp's converter knows
SHAPES: dict[str, dict[str, Any]] = {
    "qwen3.5-2b": {
        "model_type": "qwen3_5_text",
        "vocab_size": 248320,
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_hidden_layers": 24,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 16,
        "tie_word_embeddings": True,
    },
    "experts": {  # 4 of the 48 layers of Qwen3-30B-A3B
        "model_type": "qwen3_moe",
        "vocab_size": 49152,
        "hidden_size": 2048,
        "moe_intermediate_size": 768,
        "num_hidden_layers": 4,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("folder")
    options = parser.parse_args()
    torch.manual_seed(0)
    config = AutoConfig.for_model(**SHAPES[options.shape])
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(options.folder)
    AutoTokenizer.from_pretrained(_TOKENIZER).save_pretrained(options.folder)


if __name__ == "__main__":
    main()
