"""The names of noises, and what their numbers mean. Nothing heavy is imported, so a parser can use this."""

import difflib
import functools
import importlib.util
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from rholink.quantum.errors import InputError

# How long a gate takes under `thermal`, by its number of qubits: about what IBM's Heron chips need.
GATE_MICROSECONDS = {1: 0.032, 2: 0.068}
FITTED_FILE, FITTED_KIND = "fitted-device.json", "fitted device"
_GATE_STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True)
class NoiseKind:
    """A family of noises.

    Attributes:
        parameters: What follows the colon, as help shows it.
        strengths: Values for `at` that lead from slight noise to severe noise.
        limits: The lowest and highest value of each number.
        counts: How many numbers it may take.
    """

    name: str
    parameters: str
    meaning: str
    strengths: tuple[float, ...]
    limits: tuple[float, float] = (0, 1)
    counts: tuple[int, ...] = (1,)

    @property
    def usage(self) -> str:
        return f"{self.name}:{self.parameters}"

    def at(self, strength: float) -> str:
        """The name of this noise with all its numbers at `strength`."""
        return f"{self.name}:{','.join([f'{strength:.15g}'] * self.counts[0])}"


NOISE_KINDS = {
    kind.name: kind
    for kind in (
        NoiseKind(
            "global",
            "E",
            "the whole state is replaced by the maximally mixed one with probability E, after the circuit",
            (0.02, 0.05, 0.1, 0.2, 0.5, 0.9),
        ),
        NoiseKind(
            "depolarizing",
            "P",
            "a gate's qubits are replaced by maximally mixed ones with probability P, after each gate",
            _GATE_STRENGTHS,
        ),
        NoiseKind(
            "qubit-depolarizing",
            "P",
            "each qubit is replaced by a maximally mixed one with probability P, once, after the circuit",
            (0.01, 0.02, 0.05, 0.1, 0.2, 0.5),
        ),
        NoiseKind(
            "amplitude-damping",
            "G",
            "each of a gate's qubits decays from 1 to 0 with probability G, after each gate",
            _GATE_STRENGTHS,
        ),
        NoiseKind(
            "phase-damping",
            "L",
            "each of a gate's qubits loses its phase, coherences shrinking by √(1−L), after each gate",
            _GATE_STRENGTHS,
        ),
        NoiseKind(
            "thermal",
            "T1,T2",
            "each of a gate's qubits relaxes while the gate or a delay lasts, with T1 and T2 in µs",
            (100, 30, 10, 3, 1, 0.3),
            limits=(0, math.inf),
            counts=(2,),
        ),
        NoiseKind(
            "readout",
            "P or readout:P01,P10",
            "a 0 is read as 1 with probability P01, and a 1 as 0 with probability P10; P sets both",
            (0.005, 0.01, 0.02, 0.05, 0.1, 0.2),
            counts=(1, 2),
        ),
    )
}


@dataclass(frozen=True)
class NoiseName:
    """A checked name.

    Attributes:
        kind: A key of `NOISE_KINDS`, or "device", or "file" for a noise model or a fitted device.
        source: The device's name or the file's path.
    """

    kind: str
    numbers: tuple[float, ...] = ()
    source: str = ""

    def __str__(self) -> str:
        return self.source or f"{self.kind}:{','.join(f'{number:.15g}' for number in self.numbers)}"


def parse_noise(text: str) -> NoiseName:
    """Checks a noise's name and numbers. Letter case does not matter, and `_` may stand for `-`."""
    if text.lower().endswith(".json"):
        if not Path(text).is_file():
            raise InputError(f"The noise model {text} is not a file. Check the path.")
        return NoiseName("file", source=text)
    name, colon, numbers = text.partition(":")
    name = name.strip().lower().replace("_", "-")
    if name in NOISE_KINDS:
        return NoiseName(name, _numbers(NOISE_KINDS[name], numbers))
    device = name.replace("-", "_")
    if device in fake_device_folders():
        if colon:
            raise InputError(f"A device's noise takes no numbers, got {text!r}. Use {device} alone.")
        return NoiseName("device", source=device)
    if is_fitted_device(text):
        return NoiseName("file", source=str(fitted_file(text)))
    if "/" in text or os.path.isdir(text):  # noqa: PTH112 - unlike Path's, it takes any text.
        raise InputError(f"{text} holds no {FITTED_FILE}. Give a folder that `rholink calibrate` wrote.")
    # All devices share their prefix, which would make any two of them look alike. None takes numbers.
    cities = [] if colon else [each.removeprefix("fake_") for each in fake_device_folders()]
    city = re.sub(r"^(fake|ibmq?)_?|_?v2$", "", device)
    close = [
        *(NOISE_KINDS[each].usage for each in difflib.get_close_matches(name, NOISE_KINDS)),
        *(f"fake_{each}" for each in difflib.get_close_matches(city, cities, n=1, cutoff=0.65)),
    ]
    cure = (
        f"Did you mean {' or '.join(close)}?"
        if close
        else f"Use {', '.join(NOISE_KINDS)}, a fake device such as fake_fez, or a NoiseModel's .json file."
    )
    raise InputError(f"Unknown noise {text!r}. {cure}")


def fitted_file(path: str | Path) -> Path:
    """The file of a fitted device, given that or the folder that `rholink calibrate` wrote."""
    return Path(path) if Path(path).suffix.lower() == ".json" else Path(path, FITTED_FILE)


def is_fitted_device(path: str | Path) -> bool:
    """Under any name, such a file starts by saying what it is."""
    try:
        with fitted_file(path).open("rb") as file:
            return fitted_file(path).name == FITTED_FILE or FITTED_KIND.encode() in file.read(100)
    except (OSError, ValueError):
        return False


@functools.cache
def fake_device_folders() -> dict[str, Path]:
    """Where qiskit-ibm-runtime keeps each fake device's calibration. Importing it would take seconds."""
    spec = importlib.util.find_spec("qiskit_ibm_runtime")
    assert spec is not None and spec.origin is not None
    files = (Path(spec.origin).parent / "fake_provider" / "backends").glob("*/props_*.json")
    return {f"fake_{file.parent.name}": file.parent for file in sorted(files)}


def _numbers(kind: NoiseKind, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(part) for part in text.split(","))
    except ValueError:
        numbers = ()
    times = kind.name == "thermal"
    low, high = kind.limits
    if len(numbers) not in kind.counts or not all(low <= n <= high and (n or not times) for n in numbers):
        wanted = "two positive times in µs" if times else "probabilities from 0 to 1"
        raise InputError(
            f"The noise {kind.usage} takes {wanted}, as in {kind.at(kind.strengths[2])}; got {text!r}."
        )
    if times and numbers[1] > 2 * numbers[0]:
        raise InputError(
            f"No qubit has T2 above 2·T1, got T1 = {numbers[0]:g}, T2 = {numbers[1]:g}. Lower T2."
        )
    return numbers
