"""What everything that runs a circuit looks like."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Protocol

from torch import Tensor

from .errors import InputError
from .experiment import Experiment


# Requests and results are made on every call, where a frozen dataclass costs too much.
@dataclass(slots=True)
class Request:
    """One experiment at many input values.

    Attributes:
        inputs: `(rows, len(experiment.inputs))`.
        weights: `(len(experiment.weights),)`, shared by all rows, with the dtype of `inputs`.
        shots: Shots for each row, in place of the backend's own number. The exact engine ignores it.
        training: Whether the values serve a training step, for which a backend may estimate them.
    """

    experiment: Experiment
    inputs: Tensor
    weights: Tensor
    shots: Sequence[int] | None = None
    training: bool = False

    def __post_init__(self) -> None:
        inputs, weights = len(self.experiment.inputs), len(self.experiment.weights)
        if self.inputs.ndim != 2 or self.inputs.shape[1] != inputs:
            raise InputError(f"Inputs must have shape (rows, {inputs}), got {tuple(self.inputs.shape)}.")
        if self.weights.shape != (weights,):
            raise InputError(f"Weights must have shape ({weights},), got {tuple(self.weights.shape)}.")
        if self.shots is not None and len(self.shots) != len(self.inputs):
            raise InputError(f"Got {len(self.shots)} shot counts for {len(self.inputs)} rows.")


@dataclass(slots=True)
class Result:
    """The answer to one request.

    Attributes:
        values: `(rows, outputs)`, with autograd.
        origin: What produced the values, in words fit for a caption.
        errors: The standard error of each value, or None where the values are exact.
        raw: The same result before mitigation, or None where nothing was corrected.
        drifts: For each uncertainty that rows share, such as that of a fitted ε, how far one standard error
            of it moves each value. `errors` includes them, but they do not average out over rows.
        source: `origin` without the number of shots, or None if it names none.
    """

    values: Tensor
    origin: str
    errors: Tensor | None = None
    raw: "Result | None" = None
    drifts: tuple[Tensor, ...] = ()
    source: str | None = None


@dataclass(frozen=True)
class Plan:
    """What a run would cost. An execution is one shot of one circuit, which may carry several rows.

    The fields from `circuits` on are filled in by devices that take jobs.

    Attributes:
        circuits: The circuits to send, counting each set of parameter values.
        depth, two_qubit_gates: Of the largest circuit of one row, in the device's gates.
        shots: The shots to buy, summed over rows and measurement settings.
        rows_per_shot: The most rows that lie side by side on the chip.
        stored_shots: The shots that earlier jobs already paid for.
    """

    gates: int
    memory_bytes: int = 0
    executions: int = 0
    device_seconds: float = 0.0
    circuits: int = 0
    depth: int = 0
    two_qubit_gates: int = 0
    shots: int = 0
    jobs: int = 0
    rows_per_shot: int = 1
    stored_shots: int = 0

    def __add__(self, later: "Plan") -> "Plan":
        """One run after the other: costs add up, and sizes are the larger of the two."""
        sizes = ("gates", "memory_bytes", "depth", "two_qubit_gates", "rows_per_shot")
        kind = type(later) if isinstance(later, type(self)) else type(self)
        pairs = {each.name: [getattr(plan, each.name, 0) for plan in (self, later)] for each in fields(kind)}
        return kind(**{name: max(pair) if name in sizes else sum(pair) for name, pair in pairs.items()})


class Backend(Protocol):
    """Runs experiments: exactly, on a noisy simulator or on a device."""

    @property
    def shots(self) -> int | None:
        """The shots for a row and setting, unless a request names its own. None if values are exact."""

    def run(self, requests: Sequence[Request]) -> list[Result]:
        """Answers each request, in order."""

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> Plan:
        """Says what `run` would cost, with one backward pass if `gradients`, and runs nothing."""


def checked_backend(backend: Backend) -> Backend:
    if not all(hasattr(backend, name) for name in ("run", "plan", "shots")):
        raise InputError(f"The backend must come from get_backend, got {type(backend).__name__}.")
    return backend
