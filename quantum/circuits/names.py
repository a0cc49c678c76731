"""The names of the built-in circuits. Nothing heavy is imported, so a parser can use this."""

from rholink.quantum.errors import InputError

ANSATZ_NAMES = ("s2d", "qaoa", "ttn", "mps", "basic", "strong", "random")
# Those with one input a qubit, which a sensing model can have.
EMBEDDING_NAMES = ("angle", "iqp")


def check_name(role: str, name: str, names: tuple[str, ...]) -> None:
    if name not in names:
        raise InputError(f"Unknown {role} {name!r}; choose from {', '.join(names)}.")
