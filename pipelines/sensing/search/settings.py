"""What a search explores, and for how long. Nothing heavy is imported, so `--help` can read it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from rholink.pipelines.records import Json
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.settings import (
    HEADS,
    MAX_COUNT,
    OWN_ANSATZ,
    PAPER_ARCHITECTURE,
    PAPER_RECIPE,
    QNNArchitecture,
    QNNRecipe,
    check_number,
)
from rholink.quantum.circuits.names import ANSATZ_NAMES, EMBEDDING_NAMES, check_name
from rholink.quantum.errors import InputError, check_count

if TYPE_CHECKING:
    from optuna import Trial

    from rholink.pipelines.sensing.noise import TrainingNoise

MAX_TRIALS = 100_000
SHAPE_CHOICES = ("ansatz", "embedding", "qubits", "layers", "head", "waves", "angle_scale")
RECIPE_CHOICES = ("learning_rate", "input_noise", "scatter_noise")
_RANGES = ("qubits", "layers", "waves", "angle_scale", *RECIPE_CHOICES)


@dataclass(frozen=True, kw_only=True)
class Space:
    """The choices of a trial. A pair is a range with both ends; equal ends fix the value.

    Attributes:
        heads: They compete if the search's `architecture` has the linear head. Any other head stays.
        qasm: A user's own ansatz, as `read_own_circuit` returns it. It joins `ansatzes` under the name
            `own`, and keeps its own width.
    """

    ansatzes: tuple[str, ...] = ANSATZ_NAMES
    embeddings: tuple[str, ...] = EMBEDDING_NAMES
    qubits: tuple[int, int] = (5, 10)
    layers: tuple[int, int] = (1, 2)
    learning_rate: tuple[float, float] = (5e-3, 6e-2)
    angle_scale: tuple[float, float] = (0.07, 0.6)
    input_noise: tuple[float, float] = (0.0, 0.4)
    qasm: str | None = None
    heads: tuple[str, ...] = ("linear", "kernel")
    waves: tuple[int, int] = (2, 2)
    scatter_noise: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        for name in _RANGES:
            low, high = getattr(self, name)
            if low > high:
                raise InputError(f"The range of {name.replace('_', ' ')} runs backwards: {low} to {high}.")
        for end in (0, 1):
            ends = {name: getattr(self, name)[end] for name in _RANGES}
            QNNArchitecture(**_among(ends, SHAPE_CHOICES))
            QNNRecipe(**_among(ends, RECIPE_CHOICES))
        if not (self.ansatz_choices and self.embeddings):
            raise InputError("A search needs at least one ansatz and one embedding.")
        if OWN_ANSATZ in self.ansatzes and self.qasm is None:
            raise InputError(f"The ansatz {OWN_ANSATZ!r} needs a circuit; give one with --circuit.")
        # Unknown names are refused now, and not in some later trial.
        for name in set(self.ansatzes) - {OWN_ANSATZ}:
            check_name("ansatz", name, ANSATZ_NAMES)
        for name in self.embeddings:
            check_name("embedding", name, EMBEDDING_NAMES)
        for name in self.heads:
            check_name("head", name, HEADS)

    @property
    def ansatz_choices(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.ansatzes, *([] if self.qasm is None else [OWN_ANSATZ])]))

    def shaped(self, architecture: QNNArchitecture) -> QNNArchitecture:
        """Puts the user's circuit, at its own width, where the ansatz is `own`."""
        if architecture.ansatz != OWN_ANSATZ or self.qasm is None:
            return architecture
        from rholink.pipelines.sensing.circuits import with_own_circuit

        return with_own_circuit(architecture, self.qasm)

    def draw(self, trial: "Trial") -> Json:
        """The trial's choices. One that was interrupted keeps those it had made."""
        choices: Json = {
            "ansatz": trial.suggest_categorical("ansatz", self.ansatz_choices),
            "embedding": trial.suggest_categorical("embedding", tuple(dict.fromkeys(self.embeddings))),
            "qubits": trial.suggest_int("qubits", *self.qubits),
            "layers": trial.suggest_int("layers", *self.layers),
            "learning_rate": trial.suggest_float("learning_rate", *self.learning_rate, log=True),
            "angle_scale": trial.suggest_float("angle_scale", *self.angle_scale, log=True),
            "input_noise": trial.suggest_float("input_noise", *self.input_noise),
        }
        # The paper's search, and studies from before these choices, must draw nothing more.
        if self.heads:
            choices["head"] = trial.suggest_categorical("head", tuple(dict.fromkeys(self.heads)))
        if any(self.waves):
            choices["waves"] = trial.suggest_int("waves", *self.waves)
        if any(self.scatter_noise):
            choices["scatter_noise"] = trial.suggest_float("scatter_noise", *self.scatter_noise)
        return choices


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """One search. Apart from `trials`, `seconds` and `members`, other settings make another study.

    A field that is added needs, in `identity.py`, the value under which stored studies ran without it.

    Attributes:
        architecture, recipe: Whatever the space leaves open, such as the head and the epochs.
        fraction: The share of the training rows that a trial trains on; `max_rows` caps their number.
        calibrated: Judge trials by their validation loss at the best softmax temperature.
        first_rung: The first epoch after which Hyperband may stop a trial. Each later rung is three
            times as far.
        max_two_qubit_gates: Circuits that need more, once transpiled for `device`, are not trained.
        noise: Trials train and validate under it, and so do the winners.
        max_step_seconds: Under a noise, circuits whose step is estimated to take longer are not trained.
        seconds: The search stops this long after the call, and keeps the trials that have finished.
        members: At most this many of the best trials form the model. None chooses a varied set.
    """

    space: Space = field(default_factory=Space)
    architecture: QNNArchitecture = field(default_factory=QNNArchitecture)
    recipe: QNNRecipe = field(default_factory=QNNRecipe)
    fraction: float = 1.0
    max_rows: int | None = 3000
    max_validation_rows: int = 1500
    calibrated: bool = True
    first_rung: int = 3
    max_two_qubit_gates: int | None = None
    device: str = "fake_fez"
    noise: "TrainingNoise | None" = None
    max_step_seconds: float = 0.1
    seed: int = 0
    trials: int = 100
    seconds: float | None = None
    members: int | None = None

    def __post_init__(self) -> None:
        check_count("The number of trials", self.trials, MAX_TRIALS)
        check_count("The number of validation rows", self.max_validation_rows, MAX_COUNT)
        check_count("The first rung", self.first_rung, MAX_COUNT)
        check_count("The seed", self.seed, 2**32 - 1, smallest=0)
        check_number("limit on a step", self.max_step_seconds)
        if not 0 < self.fraction <= 1:
            raise InputError(f"The training fraction must be above 0 and at most 1; got {self.fraction}.")
        for name, value, least in [
            ("cap on rows", self.max_rows, 2),
            ("cap on two-qubit gates", self.max_two_qubit_gates, 0),
            ("number of members", self.members, 1),
        ]:
            if value is not None:
                check_count(f"The {name}", value, MAX_COUNT, smallest=least)
        if self.seconds is not None:
            check_number("time limit", self.seconds)

    def candidate(self, choices: Json, number: int) -> Candidate:
        """What trial `number` trains, given its draw from the space."""
        shape = _among(choices, SHAPE_CHOICES)
        if self.architecture.head != QNNArchitecture.head:
            shape["head"] = self.architecture.head
        architecture = self.space.shaped(replace(self.architecture, **shape))
        recipe = replace(self.recipe, **_among(choices, RECIPE_CHOICES))
        # Trials start from different weights, which is also what makes their ensemble worth having.
        return Candidate(architecture, recipe, seed=self.seed * 10**7 + 2 * number, noise=self.noise)


def _among(values: Json, names: tuple[str, ...]) -> Json:
    return {name: values[name] for name in names if name in values}


PAPER_SEARCH = SearchSettings(
    space=Space(
        qubits=(5, 15),
        layers=(1, 5),
        learning_rate=(1e-3, 1e-1),
        angle_scale=(1.0, 1.0),
        input_noise=(0.0, 0.0),
        heads=(),
        waves=(0, 0),
        scatter_noise=(0.0, 0.0),
    ),
    architecture=PAPER_ARCHITECTURE,
    recipe=PAPER_RECIPE,
    fraction=0.003,
    max_rows=None,
    max_validation_rows=400,
    calibrated=False,
    first_rung=1,
    trials=2000,
    members=1,
)
