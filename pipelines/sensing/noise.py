"""The noise that a QNN trains and validates under."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from rholink.hardware.noise.models import FittedNoise, Noise, NoiseLike, get_noise
from rholink.hardware.noise.names import parse_noise
from rholink.hardware.noisy_engine import NoisyEngine, TrajectoryEngine
from rholink.pipelines.records import inline
from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Plan, Request, Result
from rholink.quantum.errors import check_count

from .facts import NoiseFacts
from .settings import MAX_COUNT


@dataclass(eq=False, init=False)
class TrainingNoise:
    """A noise, or shots, or both. It travels to workers whole, so they need no file.

    Attributes:
        identity: Tells this noise from others in a study's name. A file counts by its content.
    """

    facts: NoiseFacts = inline()  # noqa: RUF009 - it makes a field.

    def __init__(self, noise: NoiseLike, shots: int | None) -> None:
        if shots is not None:
            check_count("The number of shots", shots, MAX_COUNT)
        self.shots = None if shots is None else int(shots)
        self.channel: Noise | None = None if noise is None else get_noise(noise)
        content = str(parse_noise(str(noise))) if isinstance(noise, str | Path) else None
        name: str | Path | None = content
        if content and parse_noise(content).kind == "file":
            name, content = Path(content).resolve(), hashlib.sha256(Path(content).read_bytes()).hexdigest()
        self.identity = f"{content}, {self.shots}"
        parts = [self.channel and self.channel.description, self.shots and _shot_noise(self.shots)]
        description = " and ".join(map(str, filter(None, parts)))
        self.facts = NoiseFacts(name=name, shots=self.shots, description=description)
        if isinstance(self.channel, FittedNoise):
            patch = self.channel.device.patch
            self.facts = replace(
                self.facts, device=patch.device, qubits=patch.qubits, avoid=patch.avoid or None
            )

    @classmethod
    def of(cls, noise: NoiseLike, shots: int | None) -> "TrainingNoise | None":
        return None if noise is None and shots is None else cls(noise, shots)

    def engine(self, generator: torch.Generator, trajectories: int = 0) -> Engine | NoisyEngine:
        """Gives the values that shots would average to. With `trajectories`, a training step may sample."""
        if self.channel is None:
            return Engine()
        return (
            TrajectoryEngine(self.channel, trajectories, generator)
            if trajectories
            else NoisyEngine(self.channel)
        )

    def backend(self, generator: torch.Generator, trajectories: int = 0) -> Backend:
        engine = self.engine(generator, trajectories)
        return engine if self.shots is None else _GaussianShots(engine, self.shots, generator)


@dataclass(frozen=True)
class _GaussianShots:
    """Adds to each ⟨Z⟩ = z a Gaussian error with the variance of its mean over shots, (1 − z²) / shots."""

    engine: Backend
    shots: int
    generator: torch.Generator

    def run(self, requests: Sequence[Request]) -> list[Result]:
        return [self._sampled(result) for result in self.engine.run(requests)]

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> Plan:
        return self.engine.plan(requests, gradients=gradients)

    def _sampled(self, exact: Result) -> Result:
        errors = ((1 - exact.values.detach().square()).clamp_(min=0) / self.shots).sqrt_()
        draws = torch.randn(errors.shape, generator=self.generator, dtype=torch.float32).to(errors)
        return Result(
            exact.values.addcmul(errors, draws), f"{exact.origin}, plus {_shot_noise(self.shots)}", errors
        )


def _shot_noise(shots: int) -> str:
    return f"the Gaussian noise of {shots:,} shots"
