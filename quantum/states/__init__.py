"""Density matrices, their channels and observables, tomography, and the link that sends them."""
