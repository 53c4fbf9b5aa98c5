"""Vector kernels written in Python and compiled by Numba for the processor at hand."""
