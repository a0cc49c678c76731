"""A transcoder, as the commands for any model see it."""

from rholink.pipelines.data.images import Images, read_images
from rholink.pipelines.kind import Kind
from rholink.pipelines.settings import DataSource

from . import commands, views
from .link import Transcoder
from .sources import unseen_images


def _input_images(model: Transcoder, source: DataSource) -> Images:
    assert source.data is not None
    return read_images(source.data, size=model.architecture.size, channels=model.architecture.channels)


TRANSCODER = Kind(
    test_cases=lambda model, source: unseen_images(model, source.data),
    input_cases=_input_images,
    evaluate=commands.evaluate_images,
    predict=commands.predict_images,
    evaluation_views=views,
    prediction_views=views,
    device_samples=50,
)
