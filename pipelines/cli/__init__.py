"""The `rholink` command, with a file for each of its commands."""

from .program import main as main
