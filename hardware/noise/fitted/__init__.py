"""A device's noise as physical errors whose rates were fitted to its results."""
