"""What the commands for any model need of each kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rholink.quantum.backend import Backend, Result

from .backends import Home
from .evaluation import Cases
from .records import Record
from .report.page import Section, Table
from .runs import Run
from .settings import DataSource, EvaluationSettings


class Views(Protocol):
    """A module that shows one type of result: in the terminal, and in the report."""

    def summary(self, result: Any) -> Table: ...

    def sections(self, result: Any) -> list[Section]: ...


@dataclass(frozen=True)
class Refitting:
    """How a model adapts to a device from one pass over some training cases.

    Attributes:
        cases: From a model and a source, the training cases, and the test cases that are none of those.
        fit: From a model, some of the training cases and a device's answers for them, the new model.
    """

    cases: Callable[[Any, DataSource], tuple[Cases, Cases]]
    fit: Callable[[Any, Any, Sequence[Result]], Any]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Each function takes a model of this kind first. A backend of None is exact and without noise.

    Attributes:
        test_cases: The cases of a source that the model has not learned from.
        input_cases: All cases of a source, with or without labels.
        evaluation_views: Loads them. They draw, and Matplotlib takes an eighth of a short `predict`.
        device_samples: How many cases a run on a device takes unasked.
        home: The device and the qubits to whose errors the model was trained.
    """

    test_cases: Callable[[Any, DataSource], Cases]
    input_cases: Callable[[Any, DataSource], Cases]
    evaluate: Callable[[Any, Any, EvaluationSettings, Backend | None], Record]
    predict: Callable[[Any, Any, EvaluationSettings, Backend | None, Run], Record]
    evaluation_views: Callable[[], Views]
    prediction_views: Views
    device_samples: int
    refitting: Refitting | None = None
    home: Callable[[Any], Home | None] = lambda model: None
