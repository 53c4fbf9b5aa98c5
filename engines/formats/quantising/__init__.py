"""Lamina's own quantiser: rotation, searched scales, and rounding errors that cancel on a sample text."""
