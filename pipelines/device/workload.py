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
from rholink.quantum.errors import InputError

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


def open_probed(path: str | Path, data: Path | None) -> Workload:
    """A saved model with cases to build probes around. They are not scored, so any of `data` will do."""
    kind, model = open_model(path)
    try:
        cases = (kind.input_cases if data else kind.test_cases)(model, DataSource(data=data))
    except InputError as error:
        if data:
            raise
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(f"{cause}. Probes are built around some cases, so name any with --data.") from None
    return Workload(public_name(Path(path).resolve()), model, cases, home=kind.home(model))


def requests_of(parts: Iterable[dict[str, Evaluation]]) -> list[Request]:
    return [request for each in parts for evaluation in each.values() for request in evaluation.requests]
