"""Implementations of the fused operations that model recipes are written in."""
