"""Runs the tables as torch operations: on a GPU, and for second derivatives."""
