"""Compatibility mode: a family that has no recipe runs through transformers, unquantised and more slowly."""
