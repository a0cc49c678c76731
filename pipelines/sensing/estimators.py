"""The QNN and the search as scikit-learn classifiers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rholink.hardware import get_backend
from rholink.hardware.noise.models import NoiseLike
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.labels import check_classes
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.records import Json
from rholink.quantum.backend import Backend

from .candidate import Candidate
from .circuits import read_own_circuit, with_own_circuit
from .model import SensingModel
from .noise import TrainingNoise
from .search.autoansatz import retrain_best
from .search.settings import SearchSettings, Space
from .search.study import run_study
from .search.table import trials_frame
from .settings import QNNArchitecture, QNNRecipe
from .train import fit
from .workers import open_workers


class _Classifier(ClassifierMixin, BaseEstimator):
    """Features need no scaling. NaN is a signal too weak to hear, and takes its column's lowest value."""

    model_: SensingModel
    noise: NoiseLike
    backend: Backend | None
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self, "model_")
        features = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        backend = self.backend or get_backend("exact", noise=self.noise)
        return self.model_.predict_proba(features, backend=backend)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _dataset(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Dataset:
        features, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        check_consistent_length(features, groups)
        self.classes_ = np.unique(labels)
        check_classes(labels.astype(str), "y")
        sessions = None if groups is None else column_or_1d(groups).astype(str)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(features.shape[1])])
        return Dataset(features, labels.astype(str), sessions, tuple(names), "X")

    def _keep(self, model: SensingModel, train: Dataset) -> None:
        given = dict(zip(self.classes_.astype(str), self.classes_.tolist(), strict=True))
        labels = [given[name] for name in model.classes]
        # A saved model holds what JSON can. Any other label, such as a date, comes back as text.
        if not all(isinstance(label, str | int | float) for label in labels):
            labels = list(model.classes)
        self.model_ = replace(model, learned=(Learned.of(train),), labels=labels)

    def _values_for(self, settings: type, *apart: str) -> Json:
        """The arguments that are fields of `settings`. A grid search's NumPy numbers become Python's."""
        names = {each.name for each in fields(settings)} - set(apart)
        given = {name: value for name, value in self.get_params(deep=False).items() if name in names}
        return {
            name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()
        }

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))


@dataclass(eq=False, repr=False)
class QNNClassifier(_Classifier):
    """Features → scaler → linear → embedding → ansatz → ⟨Z⟩ per qubit → head.

    Args:
        ansatz: A name, or a parameterised circuit, whose width then replaces `qubits`.
        epochs: None is 100, or fewer on a large table.
        noise: Trains under this noise: a name such as "fake_fez", or an Aer `NoiseModel`.
        shots: Training also sees the noise of this many shots.
        trajectories: Sampled for each training row where the density matrix costs too much; 0 never samples.
        backend: Runs the circuits of predictions. The default is the exact engine, under `noise`.

    Attributes:
        model_: The `SensingModel`, which can `save` itself.
        loss_curve_: The training loss of each epoch.
    """

    ansatz: str | QuantumCircuit = QNNArchitecture.ansatz
    _: KW_ONLY
    embedding: str = QNNArchitecture.embedding
    qubits: int = QNNArchitecture.qubits
    layers: int = QNNArchitecture.layers
    head: str = QNNArchitecture.head
    angle_scale: float = QNNArchitecture.angle_scale
    epochs: int | None = None
    learning_rate: float = QNNRecipe.learning_rate
    weight_decay: float = QNNRecipe.weight_decay
    input_noise: float = QNNRecipe.input_noise
    noise: NoiseLike = None
    shots: int | None = None
    trajectories: int = QNNRecipe.trajectories
    backend: Backend | None = None
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        shape = QNNArchitecture(**self._values_for(QNNArchitecture))
        if isinstance(self.ansatz, QuantumCircuit):
            shape = with_own_circuit(shape, read_own_circuit(self.ansatz))
        recipe = QNNRecipe(**self._values_for(QNNRecipe, "epochs")).with_epochs(self.epochs)
        candidate = Candidate(shape, recipe, self._seed(), TrainingNoise.of(self.noise, self.shots))
        train = self._dataset(X, y)
        model, self.loss_curve_ = fit(train, candidate)
        self._keep(model, train)
        return self


@dataclass(eq=False, repr=False)
class AutoAnsatzClassifier(_Classifier):
    """Searches for a QNN on part of the rows, then retrains the best trials on all of them.

    The arguments are those of `Space` and `SearchSettings`, and:

    Args:
        circuit: A parameterised circuit that competes with `ansatzes`.
        n_jobs: Worker processes; -1 is one a core. Their number changes no result.
        noise, shots, trajectories, backend: As for `QNNClassifier`. Trials also validate under the noise.

    Attributes:
        model_: The `SensingModel`, which can `save` itself.
        trials_: The table of `trials.csv`.
        best_trials_: The numbers of the trials in the model, best first.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    trials: int = SearchSettings.trials
    _: KW_ONLY
    ansatzes: Sequence[str] = Space.ansatzes
    embeddings: Sequence[str] = Space.embeddings
    qubits: tuple[int, int] = Space.qubits
    layers: tuple[int, int] = Space.layers
    learning_rate: tuple[float, float] = Space.learning_rate
    angle_scale: tuple[float, float] = Space.angle_scale
    input_noise: tuple[float, float] = Space.input_noise
    circuit: QuantumCircuit | None = None
    epochs: int | None = None
    max_rows: int | None = SearchSettings.max_rows
    max_two_qubit_gates: int | None = None
    device: str = SearchSettings.device
    max_step_seconds: float = SearchSettings.max_step_seconds
    seconds: float | None = None
    members: int | None = None
    n_jobs: int | None = None
    noise: NoiseLike = None
    shots: int | None = None
    trajectories: int = QNNRecipe.trajectories
    backend: Backend | None = None
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Validates on the last quarter of the sessions in `groups`, or else of each class's rows."""
        train, settings = self._dataset(X, y, groups), self._settings()
        with open_workers(effective_n_jobs(self.n_jobs)) as workers:
            study = run_study(train, settings, workers)
            winners = retrain_best(train, study, workers)
        self._keep(winners.model, train)
        self.best_trials_ = winners.numbers
        self.trials_ = trials_frame(study.records)
        return self

    def _settings(self) -> SearchSettings:
        qasm = None if self.circuit is None else read_own_circuit(self.circuit)
        return SearchSettings(
            space=Space(**self._values_for(Space), qasm=qasm),
            recipe=QNNRecipe(trajectories=self._values_for(QNNRecipe)["trajectories"]).with_epochs(
                self.epochs
            ),
            noise=TrainingNoise.of(self.noise, self.shots),
            seed=self._seed(),
            **self._values_for(SearchSettings, "noise"),
        )
