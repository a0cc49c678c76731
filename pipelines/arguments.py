"""What the commands share in reading their options."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any


def given_options(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def whole_number(low: int, high: int | None = None) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < low or (high is not None and int(text) > high):
            wanted = f"of at least {low}" if high is None else f"from {low} to {high}"
            raise ArgumentTypeError(f"needs a whole number {wanted}, got {text!r}")
        return int(text)

    return convert
