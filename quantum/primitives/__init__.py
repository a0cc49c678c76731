"""Qiskit's V2 primitives on any backend."""
