"""Shots from Qiskit Aer."""
