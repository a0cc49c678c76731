"""Noises: their names, their Kraus operators, and the circuits that they make of a template."""
