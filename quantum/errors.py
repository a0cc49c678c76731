"""The one error that stands for a user's mistake."""

from numbers import Integral


class InputError(ValueError):
    """Bad data, settings or circuit. The message is one line that names the cause and the cure."""


def check_count(name: str, value: object, largest: int, *, smallest: int = 1) -> None:
    if not isinstance(value, Integral) or not smallest <= int(value) <= largest:
        raise InputError(f"{name} must be a whole number from {smallest} to {largest:,}, got {value!r}.")


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"The seed must be a whole number from 0 up, got {seed!r}.")
