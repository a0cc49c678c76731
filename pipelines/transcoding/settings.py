"""The transcoder's shape and its training recipe. Imports nothing heavy, so that `--help` can read it."""

from dataclasses import dataclass, fields

from rholink.quantum.errors import InputError

IMAGE_SIZE = 32
DEFAULT_EPSILON = 0.5
SWEPT_EPSILONS = (0.0, 0.25, 0.5, 0.75, 0.9, 0.95)
MAX_LATENT_SIZE = 1024
MAX_OBSERVABLES = 1024


def check_count(name: str, value: object, largest: int, *, smallest: int = 1) -> None:
    if not isinstance(value, int) or not smallest <= value <= largest:
        raise InputError(f"{name} must be a whole number from {smallest} to {largest:,}, got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The shape of a transcoder.

    Attributes:
        latent_size: N, the numbers in a latent vector. The state has dimension n = ⌈√N⌉.
        observables: K, the expectation values that the receiver reads.
        size: The side of an image, in pixels.
        width, heads: The channels and attention heads of the finest Swin stage. Each merge doubles both.
        depths: The Swin blocks in each stage, finest first, at both ends.
        echo_subnets: The residual subnets in Channel EchoNet.
    """

    latent_size: int = 16
    observables: int = 16
    size: int = IMAGE_SIZE
    width: int = 24
    heads: int = 1
    depths: tuple[int, ...] = (2, 2, 1)
    echo_subnets: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "depths", tuple(self.depths))
        check_count("The latent size", self.latent_size, MAX_LATENT_SIZE, smallest=2)
        check_count("The number of observables", self.observables, MAX_OBSERVABLES)
        check_count("The image size", self.size, 256)
        check_count("The width", self.width, 128, smallest=8)
        check_count("The number of heads", self.heads, self.width)
        check_count("The number of stages", len(self.depths), 4)
        check_count("The number of EchoNet subnets", self.echo_subnets, 16, smallest=0)
        for depth in self.depths:
            check_count("A stage's depth", depth, 18)
        if self.width % self.heads:
            raise InputError(f"The heads must divide the width, got {self.heads} and {self.width}.")
        if self.size % (step := 4 << len(self.depths)):
            raise InputError(f"The image size must be a multiple of {step}, got {self.size}.")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a transcoder trains: on MSE + `class_weight` × cross-entropy, with a new ε for each image.

    Attributes:
        matrix_learning_rate, learning_rate: The peaks for Muon, which trains the wide matrices, and for
            AdamW, which trains the rest. Both rise over a tenth of the steps, then fall to zero.
        outcome_noise: The standard deviation of noise on each expectation value, as from finite shots.
        gate_noise: The most depolarizing that is added without telling either end, as from noisy gates.
        jitter: The size of random shifts, turns and stretches of the images; 0 turns them off.
    """

    epochs: int = 15
    batch_size: int = 64
    matrix_learning_rate: float = 0.015
    learning_rate: float = 0.002
    weight_decay: float = 0.05
    class_weight: float = 0.01
    outcome_noise: float = 0.01
    gate_noise: float = 0.4
    jitter: float = 0.04

    def __post_init__(self) -> None:
        check_count("The number of epochs", self.epochs, 100_000)
        check_count("The batch size", self.batch_size, 4096)
        for name in (field.name for field in fields(self) if field.type is float):
            value, largest = getattr(self, name), 100 if name == "class_weight" else 1
            if not 0 <= value <= largest:
                raise InputError(f"{name} must lie between 0 and {largest}, got {value}.")
