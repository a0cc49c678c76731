"""Backends by name. Their libraries load on demand, so that the command line can import this at once."""

from typing import TYPE_CHECKING

from rholink.quantum.errors import InputError

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

    from rholink.quantum import Backend

BACKEND_NAMES = ("exact", "aer")
DEFAULT_SHOTS = 4096


def get_backend(
    name: str, *, noise: "str | NoiseModel | None" = None, shots: int = DEFAULT_SHOTS, seed: int = 0
) -> "Backend":
    """Returns the exact engine (`"exact"`) or Qiskit Aer with sampled shots (`"aer"`).

    Args:
        noise: `"depolarizing:0.01"`, a fake device such as `"fake_fez"`, or an Aer `NoiseModel`.
        shots: Shots for each row and measurement setting.
        seed: Fixes the sequence of shots. Successive runs on one backend draw fresh ones.
    """
    if name == "exact":
        if noise is not None:
            raise InputError("The exact backend has no noise. Use the backend 'aer' to simulate noise.")
        from rholink.quantum import Engine

        return Engine()
    if name == "aer":
        from .aer import AerDevice
        from .noise import get_noise
        from .shots.backend import ShotBackend

        return ShotBackend(AerDevice(get_noise(noise), seed=seed), shots=shots)
    raise InputError(f"Unknown backend {name!r}. Choose from {', '.join(BACKEND_NAMES)}.")
