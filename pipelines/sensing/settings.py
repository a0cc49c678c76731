"""What a QNN is made of, and how it is trained. Nothing heavy is imported, so `--help` can read it."""

import math
from dataclasses import dataclass, replace

from rholink.hardware.registry import MAX_TRAJECTORIES
from rholink.quantum.errors import InputError, check_count

OWN_ANSATZ = "own"
HEADS = ("linear", "kernel", "dnn")
MAX_QUBITS = 200
MAX_LAYERS = 100
MAX_WAVES = 16
MAX_COUNT = 10**9


def check_number(name: str, value: float, *, zero: bool = False) -> None:
    if not (0 < value < math.inf or (zero and value == 0)):
        raise InputError(f"The {name} must be {'zero or ' if zero else ''}a positive number; got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class QNNShape:
    """linear → embedding → ansatz → ⟨Z⟩ per qubit → head. The defaults are the paper's baseline circuit.

    Attributes:
        angle_scale: Multiplies the first linear layer's outputs. Small angles give a smoother model.
        ansatz_seed: Fixes the gates of the `random` ansatz.
        waves: Each feature first gets a trainable scale of its own, which this many sine waves bend.
    """

    embedding: str = "angle"
    ansatz: str = "s2d"
    qubits: int = 10
    layers: int = 1
    head: str = "linear"
    angle_scale: float = 0.3
    ansatz_seed: int = 42
    waves: int = 0

    def __post_init__(self) -> None:
        check_count("The number of qubits", self.qubits, MAX_QUBITS, smallest=2)
        check_count("The number of layers", self.layers, MAX_LAYERS)
        check_count("The number of waves", self.waves, MAX_WAVES, smallest=0)
        check_number("angle scale", self.angle_scale)
        if self.head not in HEADS:
            raise InputError(f"Unknown head {self.head!r}; choose from {', '.join(HEADS)}.")

    def __str__(self) -> str:
        return f"{self.embedding} + {self.ansatz}, {self.qubits} qubits × {self.layers}"


@dataclass(frozen=True, kw_only=True)
class QNNArchitecture(QNNShape):
    """`qasm` is a user's own ansatz, repeated `layers` times. `ansatz` is then only its name."""

    qasm: str | None = None

    def circuit_alone(self) -> "QNNArchitecture":
        """The same for all architectures that share a circuit, and so its costs."""
        return replace(self, head="linear", angle_scale=1.0, waves=0)


@dataclass(frozen=True, kw_only=True)
class QNNRecipe:
    """AdamW on the cross-entropy or distance; the rate halves after 10 epochs without a better training loss.

    Attributes:
        max_steps: Large tables stop after the epoch that passes this many batches. None sets no limit.
        input_noise: Standard deviation of the Gaussian noise added to the standardised training rows.
        scatter_noise: Each training row also moves by another's deviation from its class mean, times a
            Gaussian factor of this standard deviation. What varies within a class also drifts between days.
        fingerprints: Give a table of mostly unheard signal levels a `FingerprintScaler`.
        averaged: Keep a running average of the weights, mostly over the last fifth of the steps.
        balanced: Where classes are uneven, weight each by the inverse of its size.
        trajectories: Under a noise, a step samples this many for each row if the density matrix costs too
            much. With 0, every step is exact.
    """

    epochs: int = 100
    batch_size: int = 100
    learning_rate: float = 0.02
    weight_decay: float = 0.01
    input_noise: float = 0.2
    averaged: bool = True
    max_steps: int | None = 6000
    trajectories: int = 4
    balanced: bool = True
    scatter_noise: float = 0.0
    fingerprints: bool = True

    def __post_init__(self) -> None:
        check_count("The number of epochs", self.epochs, MAX_COUNT)
        check_count("The batch size", self.batch_size, MAX_COUNT)
        check_number("learning rate", self.learning_rate)
        check_number("weight decay", self.weight_decay, zero=True)
        check_number("input noise", self.input_noise, zero=True)
        check_number("scatter noise", self.scatter_noise, zero=True)
        if self.trajectories != 0:
            check_count(
                "The number of trajectories, unless 0,", self.trajectories, MAX_TRAJECTORIES, smallest=2
            )
        if self.max_steps is not None:
            check_count("The limit on steps", self.max_steps, MAX_COUNT)

    def batches_for(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size)

    def epochs_for(self, rows: int) -> int:
        if self.max_steps is None:
            return self.epochs
        return min(self.epochs, math.ceil(self.max_steps / self.batches_for(rows)))

    def with_epochs(self, epochs: int | None) -> "QNNRecipe":
        """A user's number of epochs, which no limit on steps cuts short. None changes nothing."""
        return self if epochs is None else replace(self, epochs=epochs, max_steps=None)

    def as_long_as(self, other: "QNNRecipe") -> "QNNRecipe":
        return replace(self, epochs=other.epochs, max_steps=other.max_steps)


PAPER_ARCHITECTURE = QNNArchitecture(angle_scale=1.0)
PAPER_RECIPE = QNNRecipe(
    weight_decay=1e-4, input_noise=0.0, averaged=False, max_steps=None, balanced=False, fingerprints=False
)


@dataclass(frozen=True, kw_only=True)
class ComparisonSettings:
    """Every network trains for the epochs and steps of `length`. No `sizes` means five, up to all rows."""

    length: QNNRecipe = QNNRecipe()
    sizes: tuple[int, ...] = ()
    seeds: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("The number of seeds", self.seeds, 1000)


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """A number of local processes, by default one a core, or else the address of a Dask scheduler."""

    workers: int | None = None
    scheduler: str | None = None
