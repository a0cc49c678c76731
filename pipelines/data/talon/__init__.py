"""Talon AD7200 logs: rows become frames, frames dumps, and dumps sweeps."""
