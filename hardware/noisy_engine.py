"""The exact engine under a noise: the values that shots would average to, with gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from rholink.quantum.angles import Columns
from rholink.quantum.backend import Request, Result
from rholink.quantum.engine.compile.transfer import product, without_dust
from rholink.quantum.engine.gpu.runner import not_below_zero
from rholink.quantum.engine.mixed import CompiledMixed
from rholink.quantum.engine.reading import MOST_LISTED_OUTCOMES, reading_of
from rholink.quantum.engine.simulation import CYCLES_PER_SECOND, EnginePlan, Simulation, checked, plan
from rholink.quantum.engine.trajectories.sampler import TrajectorySampler
from rholink.quantum.experiment import Experiment
from rholink.quantum.lower import lower
from rholink.quantum.transforms import transformed

from .device import Array
from .noise.models import Noise, NoisyCircuit
from .shots.grouping import measurement_of, outcome_template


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


@dataclass(frozen=True)
class SampledPlan(EnginePlan):
    """The plan of a run that samples `trajectories` in all."""

    trajectories: int = 0


class TrajectoryEngine(NoisyEngine):
    """Samples trajectories for a training step on the CPU, where the density matrix costs too much.

    Args:
        trajectories: For each row, beside the one without errors.
        generator: Seeds each sampled run. Exact ones draw nothing from it.
    """

    def __init__(self, noise: Noise, trajectories: int, generator: torch.Generator) -> None:
        super().__init__(noise)
        self.trajectories, self._generator = int(trajectories), generator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.noise, self.trajectories, self._generator)

    def run(self, requests: Sequence[Request]) -> list[Result]:
        return [self._result(each) for each in requests]

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> EnginePlan:
        parts = [self._plan(each, gradients) for each in requests]
        total = cast(EnginePlan, sum(parts, EnginePlan(gates=0)))
        return replace(total, gates=sum(part.gates for part in parts))

    def _plan(self, request: Request, gradients: bool) -> EnginePlan:
        if not gradients or (sampler := self._sampler(request)) is None:
            return super().plan([request], gradients=gradients)
        rows = len(request.inputs)
        return SampledPlan(
            gates=sampler.gates,
            memory_bytes=sampler.memory_bytes(request.inputs.dtype),
            cpu_seconds=sampler.cycles(rows, self.trajectories) / CYCLES_PER_SECOND,
            trajectories=rows * self.trajectories,
        )

    def _result(self, request: Request) -> Result:
        inputs, weights = request.inputs, request.weights
        gradients = torch.is_grad_enabled() and (inputs.requires_grad or weights.requires_grad)
        # A trace or a transform follows only torch's own operations.
        followed = transformed() or torch.jit.is_tracing()
        if followed or not gradients or (sampler := self._sampler(request)) is None:
            return super().run([request])[0]
        rng = np.random.default_rng(int(torch.randint(1 << 62, (), generator=self._generator, device="cpu")))
        values, errors = sampler.estimate(inputs, weights, self.trajectories, rng)
        origin = f"{self.trajectories:,} sampled trajectories a row, simulated with {self.noise.description}"
        return Result(values, origin, errors)

    def _sampler(self, request: Request) -> TrajectorySampler | None:
        simulation, (inputs, _) = self._simulation(request.experiment), checked(request)
        wanted = request.training and inputs.is_cpu and len(inputs) and not simulation.global_epsilon
        if wanted and isinstance(simulation.compiled, CompiledMixed):
            return simulation.compiled.cheaper_sampler(self.trajectories)
        return None


class _NoisySimulation(Simulation):
    def __init__(self, experiment: Experiment, noise: Noise) -> None:
        template = (
            outcome_template(experiment) if experiment.measured else measurement_of(experiment).template
        )
        noisy = noise.apply(template)
        ideal = reading_of(experiment, template.measured)
        reading = replace(ideal, qubits=noisy.measured, effects=_effects(noisy))
        self._all_zeros = reading.probabilities and reading.outputs == 1
        if self._all_zeros:
            # A density matrix reads that outcome as one term, and a state vector lists them all.
            outcomes = 2 ** len(reading.qubits)
            listed = not noisy.mixed and outcomes <= MOST_LISTED_OUTCOMES
            reading = replace(reading, outputs=outcomes) if listed else reading.as_terms()
        super().__init__(noisy.circuit, experiment.template_columns(), reading)
        self.global_epsilon = noisy.global_epsilon
        self._of_mixed_state = reading.of_mixed_state() if self.global_epsilon else None

    def values(self, request: Request) -> Tensor:
        values = super().values(request)
        if self.global_epsilon:
            values = values.lerp(values.new_tensor(self._of_mixed_state), self.global_epsilon)
        return not_below_zero(values[:, :1]) if self._all_zeros else values


def _effects(noisy: NoisyCircuit) -> Array:
    """What is really read in place of each Pauli: the reported sign, after a noisy change of basis."""
    effects = np.tile(np.eye(4), (len(noisy.measured), 1, 1))
    for place, (endings, confusion) in enumerate(zip(noisy.endings, noisy.readout, strict=True)):
        given_zero, given_one = confusion[:, 0] - confusion[:, 1]
        sign = np.array([given_zero + given_one, 0, 0, given_zero - given_one]) / 2
        for letter, ending in endings.items():
            effects[place, "IXYZ".index(letter)] = sign @ product(lower(ending, Columns((), ())), [0])
    return without_dust(effects)
