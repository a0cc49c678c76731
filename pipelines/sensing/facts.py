"""What a model says of itself, in its own files and in results."""

from pathlib import Path

from rholink.pipelines.records import Record, optional

from .settings import QNNArchitecture, QNNRecipe


class NoiseFacts(Record):
    """`name` is what `--noise` takes to mean this noise again. It is None for no noise, or for an object.

    `sampled_trajectories` is their number for each row, if training sampled them in place of exact values.
    A fitted noise gives its `device`, `qubits` and couplers to `avoid`, which are then the model's place.
    """

    name: str | Path | None
    shots: int | None
    description: str
    sampled_trajectories: int | None = optional()
    device: str | None = optional()
    qubits: tuple[int, ...] | None = optional()
    avoid: tuple[tuple[int, int], ...] | None = optional()


class Member(Record):
    """One QNN of a model. Only the run that trained it knows its recipe, seed and losses."""

    architecture: QNNArchitecture
    circuit_parameters: int
    total_parameters: int
    recipe: QNNRecipe | None = optional()
    seed: int | None = optional()
    losses: list[float] | None = optional()


class ModelFacts(Record):
    features: list[str]
    members: list[Member]
    circuit_parameters: int
    total_parameters: int
    training_noise: NoiseFacts | None
    refitted_on: str | None


class SplitOptions(Record):
    """Of a `DataSource`. The sender is left out, since a MAC address identifies someone's device."""

    label: str | None = optional()
    session: str | None = optional()
    test_sessions: str | None = optional()
    test: Path | None = None
    target: str | None = optional()
    missing: str | None = optional()
    window: int | None = optional()


class DataOrigin(Record):
    """Where a model's rows came from. A model of format 1 is not `sketched`: it has no outline of them."""

    path: Path | None
    options: SplitOptions
    simulated: bool
    train_sha256: str
    test_sha256: str
    sketched: bool = False


class NewDay(Record):
    """The rows that a model's weights were last adapted to. Those from Python have no `data`.

    `outline` is their place among the model's `learned`.
    """

    outline: int
    data: DataOrigin | None = None
