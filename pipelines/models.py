"""The one place that knows both kinds of model. Each loads only when it is needed."""

from pathlib import Path
from typing import TYPE_CHECKING

from .storage import SavedModel, read_model

if TYPE_CHECKING:
    from .kind import Kind
    from .sensing.model import SensingModel
    from .transcoding.link import Transcoder


def load_model(path: str | Path) -> "SensingModel | Transcoder":
    """Opens the model in a run folder, or a folder that `save` wrote, or `"digits"` or `"poses"`."""
    return restore(read_model(path))


def open_model(path: str | Path) -> "tuple[Kind, SensingModel | Transcoder]":
    saved = read_model(path)
    return kind_of(saved.kind), restore(saved)


def restore(saved: SavedModel) -> "SensingModel | Transcoder":
    if saved.kind == "sensing":
        from .sensing.model import SensingModel

        return SensingModel.restore(saved.settings, saved.tensors())
    from .transcoding.link import Transcoder

    return Transcoder.restore(saved.settings, saved.tensors())


def kind_of(name: str) -> "Kind":
    if name == "sensing":
        from .sensing.kind import SENSING

        return SENSING
    from .transcoding.kind import TRANSCODER

    return TRANSCODER
