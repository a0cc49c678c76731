"""The one error that stands for a user's mistake."""

from numbers import Integral


class InputError(ValueError):
    """Bad data, settings or circuit. The message is one line that names the cause and the cure."""

    # Qiskit's errors put their message in quotes.
    __str__ = ValueError.__str__

    @property
    def message(self) -> str:
        return str(self)


def join_qiskit_errors() -> None:
    """Makes `InputError` a `QiskitMachineLearningError` too, for code that stands in for that library's.

    It cannot be declared as one, since the command line must start without loading Qiskit.
    """
    from qiskit_machine_learning import QiskitMachineLearningError

    InputError.__bases__ = (ValueError, QiskitMachineLearningError)


def check_count(name: str, value: object, largest: int, *, smallest: int = 1) -> None:
    if not isinstance(value, Integral) or not smallest <= int(value) <= largest:
        raise InputError(f"{name} must be a whole number from {smallest} to {largest:,}, got {value!r}.")


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"The seed must be a whole number from 0 up, got {seed!r}.")
