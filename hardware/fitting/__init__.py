"""Fitting a device's noise to circuits that were measured on it."""
