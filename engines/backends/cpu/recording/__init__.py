"""Turns each operation into stages of a program, whose jobs call the kernels."""
