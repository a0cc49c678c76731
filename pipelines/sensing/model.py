"""A trained sensing model: one QNN or an ensemble, with all that it needs to read a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rholink.classical.dnn import count_parameters
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.names import listed
from rholink.pipelines.records import Json, from_data, to_data
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.storage import write_model
from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Request, Result
from rholink.quantum.errors import InputError

from .adaptation import Adaptation
from .arrays import as_cases, as_table
from .circuits import export_qasm
from .facts import DataOrigin, Member, ModelFacts, NewDay, NoiseFacts
from .network import QNN
from .problem import Problem
from .profile import Profile
from .scaler import FingerprintScaler, Scaler, TargetScaler
from .settings import QNNArchitecture

if TYPE_CHECKING:
    from rholink.hardware.noise.models import NoiseLike
    from rholink.pipelines.runs import Run

    from .evaluation import SensingEvaluation

_SCALER_ARRAYS = ("fill", "mean", "scale")


class Prediction(NamedTuple):
    """Labels `(rows,)`, class probabilities `(rows, classes)`, and what ran the circuits."""

    labels: NDArray[np.str_]
    probabilities: NDArray[np.float32]
    origin: str


@dataclass
class SensingModel:
    """Features → scaler → each member → the mean of the members' class probabilities, or of their targets.

    Attributes:
        data: Where the training data came from and how it was split.
        noise: The noise that it was trained under, if any.
        refitted_on: What measured the values that `refit_head` fitted the heads to, if it did.
        learned: Outlines of the rows that it, its search and its refits learned from.
        labels: The classes as an estimator was given them, such as the number 3 for the class "3".
        profile: Statistics of its training rows, for `adapt`.
        adaptation: What `adapt` did, if it made this model.
        new_day: The last adaptation that changed the weights.
    """

    problem: Problem
    members: Sequence[QNN]
    data: DataOrigin | None = None
    noise: NoiseFacts | None = None
    refitted_on: str | None = None
    learned: tuple[Learned, ...] = ()
    labels: list[Any] | None = None
    profile: Profile | None = None
    adaptation: Adaptation | None = None
    new_day: NewDay | None = None

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.problem.feature_names

    @property
    def classes(self) -> tuple[str, ...]:
        return self.problem.classes

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.problem.target_names

    def evaluation(self, cases: Dataset, settings: EvaluationSettings) -> "SensingEvaluation":
        from .evaluation import SensingEvaluation  # It brings SciPy, which a prediction does not need.

        return SensingEvaluation(self, cases, settings)

    def windows(self, features: ArrayLike, groups: ArrayLike | None = None) -> NDArray[np.float64]:
        """The windows of rows in recording order, cut where `groups` change. `predict` takes them."""
        return as_table(self.problem, features, groups=groups).features

    def adapt(
        self,
        features: ArrayLike | Dataset,
        labels: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        noise: "NoiseLike" = None,
        seed: int = 0,
    ) -> "SensingModel":
        """A new model for a new day, from labelled rows in recording order. `noise` defaults to its own."""
        from .adapt import Ensemble, adapt, training_noise

        table = (
            features if isinstance(features, Dataset) else as_table(self.problem, features, labels, groups)
        )
        old = Ensemble(self.problem, self.members, training_noise(self.noise, noise))
        members, profile, rows, facts = adapt(old, self.profile, self.learned, table, sample_weight, seed)
        learned = (*self.learned, Learned.of(rows))
        facts = replace(facts, generation=self.adaptation.generation + 1) if self.adaptation else facts
        model = replace(self, members=members, profile=profile, learned=learned, adaptation=facts)
        if not facts.adapted:
            return model
        new_day = NewDay(outline=len(self.learned))
        return replace(model, noise=old.noise.facts if old.noise else None, refitted_on=None, new_day=new_day)

    def requests(self, features: ArrayLike) -> list[Request]:
        """The circuits that a prediction runs, one request a member. `Backend.plan` prices them."""
        scaled = torch.from_numpy(self.problem.scaler(as_cases(self.problem, features)))
        with torch.no_grad():
            return [
                Request(member.circuit.experiment, member.angles(scaled), member.circuit.weight.detach())
                for member in self.members
            ]

    def measure(self, features: ArrayLike, *, backend: Backend | None = None) -> list[Result]:
        """⟨Z⟩ of each qubit, one result a member."""
        with torch.no_grad():
            return (backend or Engine()).run(self.requests(features))

    def classify(self, features: ArrayLike, *, backend: Backend | None = None) -> Prediction:
        """Classifies rows `(rows, features)` as they stand in the table, or a data frame's by column name."""
        return self.classify_results(self.measure(features, backend=backend))

    def classify_results(self, results: Sequence[Result]) -> Prediction:
        """Classifies rows from a backend's answers to their `requests`."""
        probabilities = self.probabilities(results)
        return Prediction(np.array(self.classes)[probabilities.argmax(1)], probabilities, results[0].origin)

    def probabilities(self, results: Sequence[Result]) -> NDArray[np.float32]:
        if self.problem.regression:
            raise InputError(f"This model estimates {listed(self.target_names)}, and has no classes.")
        return self._outputs(results).softmax(2).mean(0).numpy()

    def estimates(self, results: Sequence[Result]) -> NDArray[np.float64]:
        """A regression's targets `(rows, targets)` in the table's units, from the answers to `requests`."""
        if self.problem.target_scaler is None:
            raise InputError("This model classifies, and has no targets to estimate.")
        return self.problem.target_scaler.inverse(self._outputs(results).mean(0).numpy())

    @torch.no_grad()
    def _outputs(self, results: Sequence[Result]) -> Tensor:
        pairs = zip(self.members, results, strict=True)
        return torch.stack([member.head(result.values.float()) for member, result in pairs])

    @property
    def classes_(self) -> NDArray[Any]:
        """What `predict` returns, in the order of the columns of `predict_proba`."""
        return np.array(self.classes) if self.labels is None else np.sort(self.labels)

    def predict_proba(self, features: ArrayLike, *, backend: Backend | None = None) -> NDArray[np.float32]:
        columns = slice(None) if self.labels is None else np.argsort(self.labels)
        return self.classify(features, backend=backend).probabilities[:, columns]

    def predict(self, features: ArrayLike, *, backend: Backend | None = None) -> NDArray[Any]:
        """A class for each row, or for a regression the targets `(rows, targets)`."""
        if self.problem.regression:
            return self.estimates(self.measure(features, backend=backend))
        return self.classes_[self.predict_proba(features, backend=backend).argmax(axis=1)]

    def score(self, features: ArrayLike, labels: ArrayLike, *, backend: Backend | None = None) -> float:
        """The share of exactly these rows that it gets right, or for a regression R², as in scikit-learn."""
        if self.problem.regression:
            from sklearn.metrics import r2_score

            estimates = self.predict(features, backend=backend)
            return float(r2_score(self.problem.target_columns(labels), estimates))
        predicted = self.classify(features, backend=backend).probabilities.argmax(axis=1)
        if len(targets := self.problem.targets(labels)) != len(predicted):
            raise InputError(f"There are {len(predicted):,} rows, but {len(targets):,} labels.")
        return float((predicted == targets).mean())

    def to_qasm(self) -> list[str]:
        """Each member's trained circuit as OpenQASM 3. Its inputs are `requests(features)[member].inputs`."""
        return [export_qasm(member.parts, member.circuit.weight.tolist()) for member in self.members]

    def describe(self) -> ModelFacts:
        members = [
            Member(
                architecture=member.architecture,
                circuit_parameters=len(member.parts.weights),
                total_parameters=count_parameters(member),
            )
            for member in self.members
        ]
        return ModelFacts(
            features=self.problem.public_names,
            members=members,
            circuit_parameters=sum(member.circuit_parameters for member in members),
            total_parameters=sum(member.total_parameters for member in members),
            training_noise=self.noise,
            refitted_on=self.refitted_on,
        )

    def save(self, folder: str | Path) -> None:
        settings = {
            "feature_names": self.problem.public_names,
            "classes": self.classes,
            "members": [to_data(member.architecture) for member in self.members],
            "data": to_data(self.data) or {},
            "noise": to_data(self.noise),
            "refitted_on": self.refitted_on,
            "learned": [table.names() for table in self.learned],
            "labels": self.labels,
            "target_names": self.target_names,
            "target_scaler": to_data(self.problem.target_scaler),
            "class_weights": self.problem.class_weights,
            "faint": getattr(self.problem.scaler, "faint", None),
            "missing": self.problem.missing,
            "window": self.problem.window,
            "adaptation": to_data(self.adaptation),
            "new_day": to_data(self.new_day),
        }
        outlines = {
            f"learned.{index}.{name}": torch.tensor(array)
            for index, table in enumerate(self.learned)
            for name, array in table.arrays().items()
        }
        scaler = {
            f"scaler.{name}": torch.tensor(getattr(self.problem.scaler, name)) for name in _SCALER_ARRAYS
        }
        arrays = vars(self.profile) if self.profile else {}
        profile = {f"profile.{name}": torch.tensor(array) for name, array in arrays.items()}
        write_model(folder, "sensing", settings, scaler | outlines | profile | _weights(self.members))

    def save_in_run(self, run: "Run") -> None:
        """The model, and each member's circuit beside it."""
        self.save(run.folder / "model")
        for stale in run.folder.glob("circuit-*.qasm"):  # An interrupted run may have had more members.
            stale.unlink()
        for number, text in enumerate(self.to_qasm(), start=1):
            run.write_bytes(f"circuit-{number}.qasm", text.encode())

    @classmethod
    def restore(cls, settings: Json, tensors: Mapping[str, Tensor]) -> "SensingModel":
        fill, mean, scale = (tensors[f"scaler.{name}"].numpy() for name in _SCALER_ARRAYS)
        faint = settings.get("faint")
        scaler = FingerprintScaler(fill, mean, scale, faint) if faint else Scaler(fill, mean, scale)
        targets, class_weights = settings.get("target_scaler"), settings.get("class_weights")
        problem = Problem(
            tuple(settings["feature_names"]),
            tuple(settings["classes"]),
            scaler,
            tuple(settings.get("target_names", ())),
            TargetScaler(np.array(targets["mean"]), targets["scale"]) if targets else None,
            tuple(class_weights) if class_weights else None,
            settings.get("missing"),
            settings.get("window", 1),
        )
        members = [QNN(QNNArchitecture(**saved), *problem.shape) for saved in settings["members"]]
        for name, weight in _weights(members).items():
            weight.copy_(tensors[name])
        learned = tuple(
            Learned.restore(names, _under(f"learned.{index}.", tensors))
            for index, names in enumerate(settings.get("learned", []))
        )
        data: DataOrigin | None = from_data(DataOrigin, settings["data"] or None)
        noise: NoiseFacts | None = from_data(NoiseFacts, settings.get("noise"))
        refitted_on, labels = settings.get("refitted_on"), settings.get("labels")
        profile = Profile(**arrays) if (arrays := _under("profile.", tensors)) else None
        adaptation: Adaptation | None = from_data(Adaptation, settings.get("adaptation"))
        new_day: NewDay | None = from_data(NewDay, settings.get("new_day"))
        return cls(problem, members, data, noise, refitted_on, learned, labels, profile, adaptation, new_day)


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    return {
        name.removeprefix(prefix): each.numpy() for name, each in tensors.items() if name.startswith(prefix)
    }


def _weights(members: Sequence[QNN]) -> dict[str, Tensor]:
    """The members' tensors by their saved names, which leave out `TorchConnector`'s second name."""
    return {
        f"members.{index}.{name}": weight
        for index, member in enumerate(members)
        for name, weight in member.state_dict().items()
        if name != "circuit._weights"
    }
