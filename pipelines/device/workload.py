"""What one model adds to a run on a device."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from rholink.pipelines.backends import Home
from rholink.pipelines.evaluation import Cases, Evaluation, Model
from rholink.pipelines.files import public_name
from rholink.pipelines.kind import Refitting
from rholink.pipelines.models import open_model
from rholink.pipelines.settings import DataSource, EvaluationSettings
from rholink.quantum.backend import Request

USUAL_SAMPLES = 200


@dataclass(frozen=True)
class Refit:
    """The model also adapts to the device, from `samples` of these training cases."""

    how: Refitting
    cases: Cases
    samples: int


@dataclass(frozen=True)
class Workload:
    """A model, with all the cases that a run may choose from. Unasked, it takes up to `usual_samples`."""

    name: str
    model: Model
    cases: Cases
    usual_samples: int = USUAL_SAMPLES
    refit: Refit | None = None
    home: Home | None = None

    def parts(self, settings: EvaluationSettings) -> dict[str, Evaluation]:
        """The evaluations, under the names that the plan gives them. The first is the one scored."""
        wanted = [(self.cases, settings)]
        if self.refit:
            wanted.append((self.refit.cases, replace(settings, use="training", samples=self.refit.samples)))
        parts = {}
        for cases, each in wanted:
            evaluation = self.model.evaluation(cases, each)
            count, noun = len(evaluation.cases), evaluation.subject.noun
            parts[f"{self.name}, {count:,} {noun if count > 1 else noun.removesuffix('s')}"] = evaluation
        return parts


def open_workload(path: str | Path, source: DataSource, refit: int | None = None) -> Workload:
    """A saved model with its test cases, for a device. One that can be refitted takes `refit` more."""
    name, (kind, model) = public_name(Path(path).resolve()), open_model(path)
    if not (refit and kind.refitting):
        return Workload(
            name, model, kind.test_cases(model, source), kind.device_samples, home=kind.home(model)
        )
    training, test = kind.refitting.cases(model, source)
    return Workload(
        name, model, test, kind.device_samples, Refit(kind.refitting, training, refit), kind.home(model)
    )


def requests_of(parts: Iterable[dict[str, Evaluation]]) -> list[Request]:
    return [request for each in parts for evaluation in each.values() for request in evaluation.requests]
