"""The transcoder's part of `rholink simulate`."""

from typing import Any

from rholink.pipelines.models import load_model
from rholink.quantum.backend import Backend

from .link import Transcoder
from .settings import DEFAULT_EPSILON
from .sources import unseen_images
from .study import evaluate_transcoder, run_circuits


def tour_transcoder(
    backend: Backend, *, samples: int = 20, seed: int = 0
) -> tuple[Transcoder, dict[str, Any]]:
    """Scores the built-in model in closed form, then runs `samples` test images on `backend`."""
    model = load_model("digits")
    assert isinstance(model, Transcoder)
    test = unseen_images(model)
    circuits = run_circuits(model, test.sample(samples, seed), DEFAULT_EPSILON, backend, seed=seed)
    return model, {**evaluate_transcoder(model, test, seed=seed), "circuits": circuits}
