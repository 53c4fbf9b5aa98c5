"""Measurements of speed, memory and fidelity. See docs/speed.md."""
