"""The noise study's defaults and limits. Imports nothing heavy, so that `--help` can read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rholink.hardware.noise.names import NOISE_KINDS
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.settings import DEFAULT_EPSILON
from rholink.quantum.errors import InputError

DEFAULT_NOISES = (*(kind.at(kind.strengths[3]) for kind in NOISE_KINDS.values()), "fake_fez")
DEFAULT_DIMENSION = 4
DEPTHS = (0, 1, 2, 4, 8)
STRENGTH_FACTORS = (0.25, 0.5, 1, 2, 4, 8)
MIN_SHOTS, MAX_SHOTS = 64, 10**8
# The most levels whose whole channel is reconstructed, and the most that are read in every basis.
MAX_CHANNEL_DIMENSION = 4
MAX_DIMENSION = 32
MAX_QUBITS = 10
SAMPLES, IMAGE_SAMPLES = 100, 20


@dataclass(frozen=True, kw_only=True)
class NoiseSettings:
    """For a study of saved models. Where `dimension` or `samples` is None, the model decides."""

    noise: Sequence[str] = DEFAULT_NOISES
    shots: int = DEFAULT_SHOTS
    dimension: int | None = None
    samples: int | None = None
    epsilon: float = DEFAULT_EPSILON
    channel: str | Path | None = None
    assumed_epsilon: float | None = None
    entangled: bool = False
    dephase_pairs: bool = False
    seed: int = 0


def check_dimension(dimension: int) -> None:
    if dimension not in (*range(2, MAX_DIMENSION), *(2**qubits for qubits in range(1, MAX_QUBITS + 1))):
        raise InputError(
            f"The noise study takes 2 to {MAX_DIMENSION} levels, or 1 to {MAX_QUBITS} qubits; "
            f"got {dimension} levels."
        )


def check_shots(shots: int) -> None:
    if not MIN_SHOTS <= shots <= MAX_SHOTS:
        raise InputError(f"The noise study takes {MIN_SHOTS} to {MAX_SHOTS:,} shots, got {shots:,}.")
