"""The QNN and the search as scikit-learn classifiers and regressors."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rholink.hardware import get_backend
from rholink.hardware.noise.models import NoiseLike
from rholink.pipelines.data.dataset import Dataset, whole_rows
from rholink.pipelines.data.labels import check_classes
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.missing import evident_mark, mark_text, readings
from rholink.pipelines.data.splits import labels_of
from rholink.pipelines.data.windows import windows
from rholink.pipelines.records import Json
from rholink.quantum.backend import Backend

from .candidate import Candidate
from .circuits import read_own_circuit, with_own_circuit
from .model import SensingModel
from .noise import TrainingNoise
from .problem import checked_weights
from .profile import Profile
from .search.autoansatz import retrain_best
from .search.settings import SearchSettings, Space
from .search.study import run_study
from .search.table import trials_frame
from .settings import QNNArchitecture, QNNRecipe
from .train import fit
from .workers import open_workers

_MAX_MEAN_REPEATS = 10


@dataclass(eq=False, repr=False, kw_only=True)
class _SharedArguments:
    epochs: int | None = None
    noise: NoiseLike = None
    shots: int | None = None
    trajectories: int = QNNRecipe.trajectories
    backend: Backend | None = None
    window: int = 1
    missing: float | None = None
    random_state: Any = 0


class _Estimator(_SharedArguments, BaseEstimator):
    """Features need no scaling. NaN is a signal too weak to hear, and takes its column's lowest value.

    Rows stand in recording order. `groups` names each row's session, and no window crosses a change in it.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"groups": True}

    model_: SensingModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def adapt(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A new estimator for a new day. Its `model_.adaptation` says whether the weights changed."""
        features, adapted = self._features(X), copy(self)
        adapted.model_ = self.model_.adapt(
            features, y, groups=groups, sample_weight=sample_weight, noise=self.noise, seed=self._seed()
        )
        return adapted

    def _features(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        return validate_data(self, X, reset=False, ensure_all_finite="allow-nan")

    def _cases(self, X: ArrayLike, groups: ArrayLike | None) -> NDArray[np.float64]:
        features = self._features(X)
        return features if self.model_.problem.window == 1 else self.model_.windows(features, groups)

    def _backend(self) -> Backend:
        return self.backend or get_backend("exact", noise=self.noise)

    def _dataset(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Dataset:
        raise NotImplementedError

    def _windows(self, features: NDArray[np.float64], groups: ArrayLike | None, **answers: Any) -> Dataset:
        check_consistent_length(features, groups)
        names = getattr(self, "feature_names_in_", None)
        mark = mark_text(self.missing) or evident_mark(np.asarray(features, dtype=np.float64), "X")
        frames = Dataset(
            readings(features, mark),
            sessions=None if groups is None else column_or_1d(groups).astype(str),
            feature_names=tuple(
                [f"x{index}" for index in range(features.shape[1])] if names is None else names
            ),
            source="X",
            missing=mark,
            **answers,
        )
        return windows(frames, self.window)

    def _weights(self, train: Dataset, sample_weight: ArrayLike | None) -> ArrayLike | None:
        return sample_weight

    def _recipe(self, *apart: str) -> QNNRecipe:
        values = self._values_for(QNNRecipe, "epochs", *apart)
        balanced = getattr(self, "class_weight", "auto") == "auto"
        return QNNRecipe(**values, balanced=balanced).with_epochs(self.epochs)

    def _keep(self, model: SensingModel, train: Dataset, weights: ArrayLike | None, given: Dataset) -> None:
        profile = Profile.of(model.problem.rows(train, weights))
        self.model_ = replace(model, learned=(Learned.of(given),), profile=profile)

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


class _Classifier(ClassifierMixin, _Estimator):
    class_weight: Mapping[Any, float] | str | None

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> NDArray[np.float32]:
        cases = self._cases(X, groups)
        return self.model_.predict_proba(cases, backend=self._backend())

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> NDArray[Any]:
        likeliest = self.predict_proba(X, groups).argmax(axis=1)
        return self.classes_[likeliest]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """The accuracy."""
        return float(accuracy_score(y, self.predict(X, groups), sample_weight=sample_weight))

    def _dataset(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Dataset:
        features, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        check_classes(labels.astype(str), "y")
        return self._windows(features, groups, labels=labels.astype(str))

    def _weights(self, train: Dataset, sample_weight: ArrayLike | None) -> ArrayLike | None:
        if self.class_weight in (None, "auto"):
            return sample_weight
        numbers = pd.Index(self.classes_.astype(str)).get_indexer(train.labels)
        weights = checked_weights(sample_weight, len(train))
        return compute_sample_weight(self.class_weight, self.classes_[numbers]) * (
            1 if weights is None else weights
        )

    def _keep(self, model: SensingModel, train: Dataset, weights: ArrayLike | None, given: Dataset) -> None:
        self.classes_ = self.classes_[np.isin(self.classes_.astype(str), model.classes)]
        by_name = dict(zip(self.classes_.astype(str), self.classes_.tolist(), strict=True))
        labels = [by_name[name] for name in model.classes]
        # A saved model holds what JSON can. Any other label, such as a date, comes back as text.
        if not all(isinstance(label, str | int | float) for label in labels):
            labels = list(model.classes)
        super()._keep(replace(model, labels=labels), train, weights, given)


class _Regressor(MultiOutputMixin, RegressorMixin, _Estimator):
    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> NDArray[np.float64]:
        """One number a row, or a row of them, as `y` had."""
        cases = self._cases(X, groups)
        estimates = self.model_.predict(cases, backend=self._backend())
        return estimates[:, 0] if self._flat else estimates

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """R², averaged over the targets."""
        estimates = self.predict(X, groups)
        return float(r2_score(self.model_.problem.target_columns(y), estimates, sample_weight=sample_weight))

    def _dataset(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Dataset:
        features, targets = validate_data(
            self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2, multi_output=True, y_numeric=True
        )
        self._flat, targets = targets.ndim == 1, targets.reshape(len(targets), -1).astype(float)
        names = list(getattr(y, "columns", [getattr(y, "name", None)]))
        if not all(isinstance(name, str) for name in names):
            names = [f"y{index}" for index in range(targets.shape[1])]
        return self._windows(features, groups, labels=None, targets=targets, target_names=tuple(names))


@dataclass(eq=False, repr=False)
class _QNN(_Estimator):
    ansatz: str | QuantumCircuit = QNNArchitecture.ansatz
    _: KW_ONLY
    embedding: str = QNNArchitecture.embedding
    qubits: int = QNNArchitecture.qubits
    layers: int = QNNArchitecture.layers
    head: str = QNNArchitecture.head
    angle_scale: float = QNNArchitecture.angle_scale
    waves: int = QNNArchitecture.waves
    learning_rate: float = QNNRecipe.learning_rate
    weight_decay: float = QNNRecipe.weight_decay
    input_noise: float = QNNRecipe.input_noise
    scatter_noise: float = QNNRecipe.scatter_noise

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        candidate, given = self._settings(), self._dataset(X, y, groups)
        train, weights = _as_repeats(given, sample_weight)
        weighted = self._weights(train, weights)
        model, self.loss_curve_ = fit(train, candidate, sample_weight=weighted)
        self._keep(model, train, weighted, given)
        return self

    def _settings(self) -> Candidate:
        shape = QNNArchitecture(**self._values_for(QNNArchitecture))
        if isinstance(self.ansatz, QuantumCircuit):
            shape = with_own_circuit(shape, read_own_circuit(self.ansatz))
        return Candidate(shape, self._recipe(), self._seed(), TrainingNoise.of(self.noise, self.shots))


def _as_repeats(
    table: Dataset, sample_weight: ArrayLike | None
) -> tuple[Dataset, NDArray[np.float64] | None]:
    """Small whole weights become repeats, and rows are sorted, so that either way gives the same model."""
    checked_weights(sample_weight, len(table))
    weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    answers = np.unique(labels_of(table), return_inverse=True)[1] if table.targets is None else table.targets
    order = np.argsort(whole_rows(np.column_stack([table.features, answers])), kind="stable")
    if weights.mean() <= _MAX_MEAN_REPEATS and not (weights % 1).any():
        return table.take(order.repeat(weights[order].astype(int))), None
    order = order[weights[order] > 0]
    return table.take(order), weights[order]


@dataclass(eq=False, repr=False)
class _Search(_Estimator):
    trials: int = SearchSettings.trials
    _: KW_ONLY
    ansatzes: Sequence[str] = Space.ansatzes
    embeddings: Sequence[str] = Space.embeddings
    qubits: tuple[int, int] = Space.qubits
    layers: tuple[int, int] = Space.layers
    learning_rate: tuple[float, float] = Space.learning_rate
    angle_scale: tuple[float, float] = Space.angle_scale
    input_noise: tuple[float, float] = Space.input_noise
    scatter_noise: tuple[float, float] = Space.scatter_noise
    heads: Sequence[str] = Space.heads
    waves: tuple[int, int] = Space.waves
    circuit: QuantumCircuit | None = None
    max_rows: int | None = SearchSettings.max_rows
    max_two_qubit_gates: int | None = None
    device: str = SearchSettings.device
    max_step_seconds: float = SearchSettings.max_step_seconds
    seconds: float | None = None
    members: int | None = None
    n_jobs: int | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Validates on the last quarter of the sessions in `groups`, or else of each class's rows."""
        train, settings = self._dataset(X, y, groups), self._settings()
        weights = self._weights(train, sample_weight)
        with open_workers(effective_n_jobs(self.n_jobs)) as workers:
            study = run_study(train, settings, workers, sample_weight=weights)
            winners = retrain_best(train, study, workers, sample_weight=weights)
        self._keep(winners.model, train, weights, train)
        self.best_trials_ = winners.numbers
        self.trials_ = trials_frame(study.records)
        return self

    def _settings(self) -> SearchSettings:
        qasm = None if self.circuit is None else read_own_circuit(self.circuit)
        return SearchSettings(
            space=Space(**self._values_for(Space), qasm=qasm),
            recipe=self._recipe(*vars(Space())),
            noise=TrainingNoise.of(self.noise, self.shots),
            seed=self._seed(),
            **self._values_for(SearchSettings, "noise"),
        )


@dataclass(eq=False, repr=False)
class QNNClassifier(_Classifier, _QNN):
    """Features → scaler → linear → embedding → ansatz → ⟨Z⟩ per qubit → head.

    Args:
        ansatz: A name, or a parameterised circuit, whose width then replaces `qubits`.
        epochs: None is 100, or fewer on a large table.
        noise: Trains under this noise: a name such as "fake_fez", or an Aer `NoiseModel`.
        shots: Training also sees the noise of this many shots.
        trajectories: Sampled for each training row where the density matrix costs too much; 0 never samples.
        backend: Runs the circuits of predictions. The default is the exact engine, under `noise`.
        window: Predicts from the last so many rows.
        missing: The number that marks a missing reading. None takes an evident one, and NaN none.
        class_weight: "auto" balances uneven classes, as the command does. Else as in scikit-learn.

    Attributes:
        model_: The `SensingModel`, which can `save` itself.
        loss_curve_: The training loss of each epoch.
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = "auto"


@dataclass(eq=False, repr=False)
class QNNRegressor(_Regressor, _QNN):
    """`QNNClassifier` for one quantity or several, such as a position. It minimises the mean distance."""


@dataclass(eq=False, repr=False)
class AutoAnsatzClassifier(_Classifier, _Search):
    """Searches for a QNN on part of the rows, then retrains the best trials on all of them.

    The arguments are those of `Space` and `SearchSettings`, and:

    Args:
        circuit: A parameterised circuit that competes with `ansatzes`.
        n_jobs: Worker processes; -1 is one a core. Their number changes no result.
        noise, shots, trajectories, backend: As for `QNNClassifier`. Trials also validate under the noise.
        window, missing, class_weight: As for `QNNClassifier`.

    Attributes:
        model_: The `SensingModel`, which can `save` itself.
        trials_: The table of `trials.csv`.
        best_trials_: The numbers of the trials in the model, best first.
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = "auto"


@dataclass(eq=False, repr=False)
class AutoAnsatzRegressor(_Regressor, _Search):
    """`AutoAnsatzClassifier` for one quantity or several. Trials are ranked by their mean distance."""
