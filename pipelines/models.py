"""The one place that knows both kinds of model. Each loads only when it is needed."""

from pathlib import Path
from typing import TYPE_CHECKING

from .files import public_name
from .settings import DataSource
from .storage import SavedModel, read_model

if TYPE_CHECKING:
    from .device.workload import Workload
    from .kind import Kind
    from .sensing.model import SensingModel
    from .transcoding.link import Transcoder


def load_model(path: str | Path) -> "SensingModel | Transcoder":
    """Opens the model in a run folder, or a folder that `save` wrote, or `"digits"` or `"poses"`."""
    return restore(read_model(path))


def restore(saved: SavedModel) -> "SensingModel | Transcoder":
    if saved.kind == "sensing":
        from .sensing.model import SensingModel

        return SensingModel.restore(saved.settings, saved.tensors())
    from .transcoding.link import Transcoder

    return Transcoder.restore(saved.settings, saved.tensors())


def kind_of(saved: SavedModel) -> "Kind":
    if saved.kind == "sensing":
        from .sensing.kind import SENSING

        return SENSING
    from .transcoding.kind import TRANSCODER

    return TRANSCODER


def open_workload(path: str | Path, source: DataSource, refit: int | None = None) -> "Workload":
    """A saved model with its test cases, for a device. If it can be refitted, `refit` training cases go too."""
    from .device.workload import Refit, Workload

    saved, name = read_model(path), public_name(Path(path).resolve())
    kind, model = kind_of(saved), restore(saved)
    if not (refit and kind.refitting):
        return Workload(name, model, kind.test_cases(model, source), kind.device_samples)
    training, test = kind.refitting.cases(model, source)
    return Workload(name, model, test, kind.device_samples, Refit(kind.refitting, training, refit))
