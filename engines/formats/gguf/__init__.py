"""GGUF, the format of llama.cpp, read as the Hugging Face model that it was converted from."""
