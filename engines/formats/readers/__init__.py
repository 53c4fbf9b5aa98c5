"""Each kind of weight file, presented as tensors under their Hugging Face names."""
