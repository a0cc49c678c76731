"""The exact engine under a noise: the values that shots would average to, with gradients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from rholink.quantum.angles import Columns
from rholink.quantum.backend import Request, Result
from rholink.quantum.engine.compile.transfer import product, without_dust
from rholink.quantum.engine.reading import reading_of
from rholink.quantum.engine.simulation import EnginePlan, Simulation, plan
from rholink.quantum.experiment import Experiment
from rholink.quantum.lower import lower

from .device import Array
from .noise.models import Noise, NoisyCircuit
from .shots.grouping import measurement_of


class NoisyEngine:
    """Simulates the same noisy circuit as Aer does, routing and readout error included, without shots."""

    shots = None

    def __init__(self, noise: Noise) -> None:
        self.noise = noise
        self._simulations: WeakKeyDictionary[Experiment, _NoisySimulation] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.noise,)

    def run(self, requests: Sequence[Request]) -> list[Result]:
        origin = f"exact simulation with {self.noise.description}"
        return [Result(self._simulation(each.experiment).values(each), origin) for each in requests]

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> EnginePlan:
        return plan([(self._simulation(each.experiment), each) for each in requests], gradients)

    def _simulation(self, experiment: Experiment) -> "_NoisySimulation":
        if (simulation := self._simulations.get(experiment)) is None:
            simulation = self._simulations[experiment] = _NoisySimulation(experiment, self.noise)
        return simulation


class _NoisySimulation(Simulation):
    def __init__(self, experiment: Experiment, noise: Noise) -> None:
        template = measurement_of(experiment).template
        noisy = noise.apply(template)
        ideal = reading_of(experiment, template.measured)
        reading = replace(ideal, qubits=noisy.measured, effects=_effects(noisy))
        super().__init__(noisy.circuit, experiment.template_columns(), reading)
        self._epsilon = noisy.global_epsilon
        self._of_mixed_state = reading.of_mixed_state() if self._epsilon else None

    def values(self, request: Request) -> Tensor:
        values = super().values(request)
        return (
            values.lerp(values.new_tensor(self._of_mixed_state), self._epsilon) if self._epsilon else values
        )


def _effects(noisy: NoisyCircuit) -> Array:
    """What is really read in place of each Pauli: the reported sign, after a noisy change of basis."""
    effects = np.tile(np.eye(4), (len(noisy.measured), 1, 1))
    for place, (endings, confusion) in enumerate(zip(noisy.endings, noisy.readout, strict=True)):
        given_zero, given_one = confusion[:, 0] - confusion[:, 1]
        sign = np.array([given_zero + given_one, 0, 0, given_zero - given_one]) / 2
        for letter, ending in endings.items():
            effects[place, "IXYZ".index(letter)] = sign @ product(lower(ending, Columns((), ())), [0])
    return without_dust(effects)
