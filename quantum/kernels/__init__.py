"""The fidelity kernel, from states or from circuits for pairs of points."""
