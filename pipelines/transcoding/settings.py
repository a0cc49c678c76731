"""The transcoder's shape, recipe and commands. Nothing heavy is imported, so that `--help` can read them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import ceil
from pathlib import Path
from typing import Any, Self

from rholink.pipelines.settings import DEFAULT_EPSILON as DEFAULT_EPSILON
from rholink.pipelines.storage import BUILTIN_DIGITS as BUILTIN_DIGITS
from rholink.quantum.errors import InputError, check_count
from rholink.quantum.states.channel_names import CHANNEL_NAMES, DEPOLARIZING

SWEPT_EPSILONS = (0.0, 0.25, 0.5, 0.75, 0.9, 0.95)
# What is shown beside a score from exact values, which no real link could deliver.
FINITE_COPIES = 4096
MNIST = "mnist"
EXPERIMENTS = ("codes", "copies", "trends", "ablations")
TASKS = ("both", "reconstruct", "classify")
CODES = ("analog", "digital")
# A model whose best PSNR is no further above the mean image's has learned nothing of the pictures.
COLLAPSE_DB = 0.5
# Whether bit 0 is the last character of an outcome, as in Qiskit, or the first.
BIT_ORDERS = ("qiskit", "reversed")
EXPORTED_CIRCUITS = "circuits.jsonl"
MAX_BITS = 4096
MAX_LATENT_SIZE = 1024
MAX_OBSERVABLES = 1024
MAX_STATES = 1024
MAX_COPIES = 10**12
# Bounds the numbers that describe one image, at the sender and at the receiver.
MAX_NUMBERS = 2**16
COPY_FACTORS = (1 / 16, 1 / 4, 1, 4, 8, 16, 50, 256)
DEFAULT_EPOCHS = 15
DEFAULT_STEPS = (900, 15_000)


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The shape of a transcoder.

    Attributes:
        latent_size: N, the numbers that fill one state. The state has dimension n = ⌈√N⌉.
        observables: K. Each is measured in its own eigenbasis, on each state.
        states: B, the states that carry one image. The latent vector has B·N numbers.
        histograms: Whether the receiver keeps each outcome's frequency, and not only the mean. A single
            observable is then the computational basis, since the sender could undo any other.
        task: `"reconstruct"`, `"classify"`, or `"both"` where the images have classes.
        size, channels: The side of an image in pixels, and 1 for grey or 3 for colour.
        width, heads: The channels and attention heads of the finest Swin stage. Each merge doubles both.
        depths: The Swin blocks in each stage, finest first, at both ends.
        echo_subnets: The residual subnets in Channel EchoNet.
        epsilon_input: Whether the two ends are told ε.
        code: `"analog"` sends the latent vector as states. `"digital"` sends bits, under an error-correcting
            code whose symbols are the n basis states; `coded` gives its usual shape.
        bits: The length of a digital sender's string. The link carries as much of its start as it can.
        channel: What acts on each copy between the two ends: a name, Kraus operators, or a file of them.
    """

    latent_size: int = 16
    observables: int = 16
    states: int = 1
    histograms: bool = False
    task: str = "both"
    size: int = 32
    channels: int = 1
    width: int = 24
    heads: int = 1
    depths: tuple[int, ...] = (2, 2, 1)
    echo_subnets: int = 2
    epsilon_input: bool = True
    code: str = "analog"
    bits: int = 512
    channel: Any = DEPOLARIZING

    def __post_init__(self) -> None:
        object.__setattr__(self, "depths", tuple(self.depths))
        check_count("The latent size", self.latent_size, MAX_LATENT_SIZE, smallest=2)
        check_count("The number of observables", self.observables, MAX_OBSERVABLES)
        check_count("The number of states", self.states, MAX_STATES)
        check_count("The image size", self.size, 256)
        check_count("The width", self.width, 128, smallest=8)
        check_count("The number of heads", self.heads, self.width)
        check_count("The number of stages", len(self.depths), 4)
        check_count("The number of EchoNet subnets", self.echo_subnets, 16, smallest=0)
        for depth in self.depths:
            check_count("A stage's depth", depth, 18)
        check_count("The number of bits", self.bits, MAX_BITS, smallest=16)
        if not (isinstance(self.channel, str) and self.channel in CHANNEL_NAMES):
            from rholink.quantum.states.families import get_channel

            object.__setattr__(self, "channel", get_channel(self.channel, self.dimension).description)
        if self.code not in CODES:
            raise InputError(f"The code must be one of {', '.join(CODES)}; got {self.code!r}.")
        if self.digital and not (self.in_one_basis and self.states == 1):
            raise InputError(
                "A digital code chooses its own states and counts their outcomes in one basis. Leave out the "
                "states, observables and outcomes; in Python, start from Architecture.coded()."
            )
        if self.task not in TASKS:
            raise InputError(f"The task must be one of {', '.join(TASKS)}; got {self.task!r}.")
        if self.channels not in (1, 3):
            raise InputError(f"Images have 1 channel (grey) or 3 (colour), got {self.channels!r}.")
        if self.width % self.heads:
            raise InputError(f"The heads must divide the width, got {self.heads} and {self.width}.")
        if self.size % (step := 4 << len(self.depths)):
            raise InputError(f"The image size must be a multiple of {step}, got {self.size}.")
        if (numbers := max(self.numbers, self.settings * self.dimension)) > MAX_NUMBERS:
            raise InputError(
                f"An image would take {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}. "
                "Use fewer states or observables, or a smaller latent size."
            )

    @classmethod
    def coded(cls, **changes: Any) -> Self:
        """A digital transcoder whose symbols have 8 levels."""
        usual = cls(code="digital", latent_size=64, observables=1, histograms=True, epsilon_input=False)
        return replace(usual, **{"depths": (1, 1, 1), **changes})

    @property
    def digital(self) -> bool:
        return self.code == "digital"

    @property
    def dimension(self) -> int:
        return ceil(self.latent_size**0.5)

    @property
    def numbers(self) -> int:
        """The length of an image's latent vector."""
        return self.states * self.latent_size

    @property
    def settings(self) -> int:
        """The measurement settings that share an image's copies."""
        return self.states * self.observables

    @property
    def outcomes(self) -> int:
        """The numbers that the receiver gets for an image."""
        return self.settings * (self.dimension if self.histograms else 1)

    @property
    def in_one_basis(self) -> bool:
        """Whether every state is read in the computational basis alone."""
        return self.histograms and self.observables == 1

    def check_copies(self, copies: int) -> None:
        check_count("The number of copies", copies, MAX_COPIES)
        if copies < self.settings:
            raise InputError(
                f"{copies:,} copies cannot serve {self.settings:,} measurement settings (states × "
                f"observables). Give at least {self.settings:,}."
            )


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a transcoder trains: on MSE + `class_weight` × cross-entropy, with a new ε for each image.

    Attributes:
        epochs: By default 15, or as many as keep training between 900 and 15,000 steps.
        copies: The copies of an image's states, whose sampled outcomes training sees. None is exact.
        muon: Muon for the wide matrices and AdamW for the rest, with rates that rise over a tenth of the
            steps and then fall to zero. Otherwise AdamW for everything, at a constant rate.
        matrix_learning_rate, learning_rate: Those of Muon and of AdamW.
        outcome_noise: Without copies, the standard deviation of noise on each expectation value.
        gate_noise: Without copies, the most depolarizing that is added without telling either end.
        jitter: The size of random shifts, turns and stretches of the images; 0 turns them off.
        remix: The share of colour images without classes that are mirrored and recoloured.
    """

    epochs: int | None = None
    copies: int | None = None
    batch_size: int = 64
    muon: bool = True
    matrix_learning_rate: float = 0.015
    learning_rate: float = 0.002
    weight_decay: float = 0.05
    class_weight: float = 0.01
    outcome_noise: float = 0.004
    gate_noise: float = 0.2
    jitter: float = 0.02
    remix: float = 0.75

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count("The number of epochs", self.epochs, 100_000)
        check_count("The batch size", self.batch_size, 4096)
        for name in (field.name for field in fields(self) if field.type is float):
            value, largest = getattr(self, name), 100 if name == "class_weight" else 1
            if not 0 <= value <= largest:
                raise InputError(f"{name} must lie between 0 and {largest}, got {value}.")

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Exact expectation values, AdamW at a constant 1e-4, and 50 epochs."""
        plain = cls(epochs=50, muon=False, learning_rate=1e-4, weight_decay=0.01, jitter=0.0, remix=0.0)
        return replace(plain.noiseless(), **changes)

    @classmethod
    def coded(cls, **changes: Any) -> Self:
        """For a digital code. Its training needs no channel, so `copies` is only the model's usual budget."""
        return replace(cls(matrix_learning_rate=0.022).for_digital_code(), **changes)

    @classmethod
    def fine_tuning(cls, *, noise: bool = False, **changes: Any) -> Self:
        """Lower rates, which keep what a model has learned. A new `noise` asks less of it than new images."""
        rate = 0.0003 if noise else 0.004
        return replace(cls(matrix_learning_rate=rate, learning_rate=rate / 3, weight_decay=0.0), **changes)

    def for_digital_code(self) -> Self:
        """The class weight is larger, since the loss then takes the logarithm of the MSE."""
        return replace(self, copies=FINITE_COPIES, batch_size=256, class_weight=0.15)

    def noiseless(self) -> Self:
        """On exact values, with nothing added to them."""
        return replace(self, copies=None, outcome_noise=0.0, gate_noise=0.0)

    def epochs_for(self, images: int) -> int:
        fewest, most = (ceil(steps / ceil(images / self.batch_size)) for steps in DEFAULT_STEPS)
        return self.epochs or min(max(DEFAULT_EPOCHS, fewest), most)


@dataclass(frozen=True, kw_only=True)
class LinkTrainingSettings:
    """What `train transcoder` reads and how it runs.

    Attributes:
        channels: Those to read the images in. None is as the images have them.
        circuits: Trains through a `QuantumLayer`, in place of the channel's formula.
        epsilon: The channel's strength for the scores.
    """

    data: Path | None = None
    channels: int | None = None
    noise: str | None = None
    circuits: bool = False
    gpu: bool = False
    epsilon: float = DEFAULT_EPSILON
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class LinkComparisonSettings:
    """What to compare.

    Attributes:
        epochs: For every model. By default those of a `Recipe` for the copies, and about 900 steps for the
            trends and ablations.
        paper: Trains with the paper's optimiser, rate and epochs.
        epsilon, copies, states: The channel, the price, and the states that our method spreads over.
        samples: Scores this many of the test images, in place of all.
    """

    experiments: Sequence[str] = EXPERIMENTS
    epochs: int | None = None
    paper: bool = False
    task: str = "both"
    epsilon: float = 0.9
    copies: int = FINITE_COPIES
    states: int = 32
    seed: int = 0
    seeds: int = 2
    samples: int | None = None

    def __post_init__(self) -> None:
        check_count("The number of seeds", self.seeds, 100)
        check_count("The number of copies", self.copies, MAX_COPIES // int(max(COPY_FACTORS)))
        if not self.experiments or set(self.experiments) - set(EXPERIMENTS):
            raise InputError(f"Choose experiments from {', '.join(EXPERIMENTS)}; got {self.experiments}.")
