"""Estimates a circuit with channels from random pure states, where its density matrix costs too much."""
