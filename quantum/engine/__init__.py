"""The exact engine: compiles an experiment once, then runs and differentiates it."""
