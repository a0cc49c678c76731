"""Runs the tables as Numba kernels, sixteen numbers at a time."""
