"""Noise against ρ → (1−ε)ρ + εI/n. Every measurement here comes from circuits on a backend."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from tqdm import tqdm

from rholink.hardware import get_backend
from rholink.hardware.noise.models import NoiseLike, get_noise
from rholink.hardware.noise.names import FITTED_FILE, NOISE_KINDS, parse_noise
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.hardware.shots.backend import ShotBackend
from rholink.pipelines.files import public_name
from rholink.pipelines.records import Record, inline, unsaved
from rholink.quantum.backend import Result
from rholink.quantum.errors import InputError, check_count
from rholink.quantum.states.channels import check_epsilon

from .cost import NoiseCost, TaskFacts, describe_task, judge_cost
from .findings import Arrival, Examiner, ProbeFindings, SweepPoint
from .fit import Pearson, pearson_test
from .probes import ProbeFacts, Probes
from .settings import DEFAULT_DIMENSION, DEFAULT_NOISES, MAX_DIMENSION, STRENGTH_FACTORS, check_shots
from .tasks import Task

EPSILONS = tuple(step / 10 for step in range(11))


class NoiseEntry(Record):
    """One noise, with its cost to each task."""

    name: str
    findings: ProbeFindings = inline()
    by_strength: list[SweepPoint]
    costs: list[NoiseCost]


class NoiseStudy(Record):
    probes: ProbeFacts = inline()
    tasks: list[TaskFacts]
    noises: list[NoiseEntry]
    origin: str = unsaved(default="simulated on Aer, with no real device")


class ChannelPoint(Record):
    epsilon: float
    arrival: Arrival = inline()


class ChannelCheck(Record):
    """The deviations of the Pauli expectations from the formula are in standard errors."""

    probes: ProbeFacts = inline()
    origin: str
    by_strength: list[ChannelPoint]
    pauli_deviations: list[float]
    test: Pearson = inline()


def study_noise(
    noises: Sequence[NoiseLike] = DEFAULT_NOISES,
    *,
    dimension: int = DEFAULT_DIMENSION,
    shots: int = DEFAULT_SHOTS,
    tasks: Sequence[Task] = (),
    seed: int = 0,
    progress: bool = False,
) -> NoiseStudy:
    """Measures each noise on Aer, with the built-in probes and with each task's own circuits."""
    check_shots(shots)
    if isinstance(noises, str) or not isinstance(noises, Sequence) or not noises:
        raise InputError(f"Give the noises as a list, such as ['fake_fez']; got {noises!r}.")
    models = [get_noise(noise) for noise in noises]
    examiner, generator = Examiner(Probes(dimension, seed), seed), np.random.default_rng(seed)
    probes, entries = examiner.probes, []
    bar = tqdm(models, desc="Measuring on Aer", unit="noise", disable=not progress)
    for noise, model in zip(noises, bar, strict=True):
        backend = _aer(model, shots, generator)
        costs = [judge_cost(task, _run_corrected(backend, task), model) for task in tasks]
        findings, sweep = examiner.examine(backend.device, shots, model), []
        for factor, scaled in _strengths(noise):
            point = findings.plain
            if factor != 1:
                (counts,) = probes.measure(_aer(scaled, shots, generator).device, shots)
                point = examiner.point(counts, examiner.predict(scaled))
            sweep.append(replace(point, factor=factor, noise=scaled))
        entries.append(NoiseEntry(name=_name_of(noise), findings=findings, by_strength=sweep, costs=costs))
    return NoiseStudy(probes=probes.describe(shots), tasks=list(map(describe_task, tasks)), noises=entries)


def study_depolarizing(
    *, qubits: int = 2, epsilons: Sequence[float] = EPSILONS, shots: int = DEFAULT_SHOTS, seed: int = 0
) -> ChannelCheck:
    """The quick check: Aer's global depolarizing channel against the formula, with nothing fitted."""
    check_count("The number of qubits", qubits, MAX_DIMENSION.bit_length() - 1)
    check_shots(shots)
    if not len(epsilons):
        raise InputError("The noise study needs at least one ε.")
    check_epsilon(torch.tensor(epsilons))
    examiner, generator = Examiner(Probes(2**qubits, seed)), np.random.default_rng(seed)
    probes, points, deviations = examiner.probes, [], []
    counts = [probes.measure(_aer(f"global:{each}", shots, generator).device, shots)[0] for each in epsilons]
    for epsilon, each in zip(epsilons, counts, strict=True):
        points.append(ChannelPoint(epsilon=epsilon, arrival=examiner.arrival(each, epsilon)))
        deviations += examiner.expectations(each, epsilon).deviations.round(3).tolist()
    return ChannelCheck(
        probes=probes.describe(shots),
        origin=f"simulated on Aer with its depolarizing channel, {shots:,} shots in each basis",
        by_strength=points,
        pauli_deviations=deviations,
        test=pearson_test([probes.theory(epsilon) for epsilon in epsilons], counts),
    )


def _aer(noise: NoiseLike, shots: int, generator: np.random.Generator) -> ShotBackend:
    seed = int(generator.integers(2**62))
    return cast(ShotBackend, get_backend("aer", noise=noise, shots=shots, seed=seed))


def _run_corrected(backend: ShotBackend, task: Task) -> list[Result]:
    try:
        return ShotBackend(backend.device, shots=backend.shots, correct_readout=True).run(task.requests)
    except InputError:  # Readout that is near guessing cannot be undone. Any other error comes again.
        return backend.run(task.requests)


def _name_of(noise: NoiseLike) -> str:
    if not isinstance(noise, str | Path):
        return get_noise(noise).description
    name = parse_noise(str(noise))
    if name.kind != "file":
        return str(name)
    file = Path(name.source).absolute()
    return public_name(file.parent if file.name == FITTED_FILE else file)


def _strengths(noise: NoiseLike) -> Iterator[tuple[float, str]]:
    """A named noise made weaker and stronger, as far as its numbers allow."""
    if not isinstance(noise, str) or not any((name := parse_noise(noise)).numbers):
        return
    for factor in STRENGTH_FACTORS:
        numbers = tuple(each / factor if name.kind == "thermal" else each * factor for each in name.numbers)
        if max(numbers) <= NOISE_KINDS[name.kind].limits[1]:
            yield factor, str(replace(name, numbers=numbers))
