"""A trained model beside its classical controls."""

from collections.abc import Sequence

from rholink.pipelines.data.splits import SplitFacts
from rholink.pipelines.report.figures import learning_curves
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.sensing.results import ControlScore, TrainedModel

from . import scored


def summary(result: TrainedModel, remarks: Sequence[str] = ()) -> Table:
    rivals = [
        (control_name(each, result.split), each.test_accuracy.value, None, each.total_parameters)
        for each in result.controls
    ]
    return scored.summary(result, rivals=rivals, verdict=result.verdict.text, remarks=remarks)


def sections(result: TrainedModel, table: Table | None = None) -> list[Section]:
    losses = {"QNN": result.model.members[0].losses} | {each.name: each.losses for each in result.controls}
    curves = learning_curves({"Training loss (nats)": {name: each for name, each in losses.items() if each}})
    caption = "Cross-entropy on the training rows. It should settle; a lower loss need not test better."
    return scored.sections(result, table or summary(result), [Picture("sensing-learning", curves, caption)])


def control_name(control: ControlScore, split: SplitFacts) -> str:
    capped = control.train_rows < split.train_rows
    return f"{control.name}, trained on {control.train_rows:,} rows" if capped else control.name
