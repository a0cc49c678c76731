"""A transcoder, as the commands for any model see it."""

from rholink.pipelines.data.images import Images
from rholink.pipelines.kind import Kind
from rholink.pipelines.settings import DataSource, InputSource

from .link import Transcoder
from .own_images import read_for
from .prediction import predict_images
from .sources import unseen_images
from .study import evaluate_transcoder
from .views import prediction, scored


def _input_images(model: Transcoder, source: DataSource) -> Images:
    assert source.data is not None
    return read_for(
        model, source.data, framing=not (isinstance(source, InputSource) and source.no_framing), pack=True
    )


TRANSCODER = Kind(
    test_cases=lambda model, source: unseen_images(model, source.data),
    input_cases=_input_images,
    evaluate=evaluate_transcoder,
    predict=predict_images,
    evaluation_views=lambda: scored,
    prediction_views=prediction,
    device_samples=50,
)
