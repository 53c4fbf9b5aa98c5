"""The plain PyTorch reference."""
