"""`rholink predict` for a transcoder: sends every image, and writes what was sent and what arrived."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.pixels import Pixels
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.backend import Backend

from .evaluation import TranscoderEvaluation
from .findings import describe_images, named, png_bytes, show
from .judging import Columns
from .learned import LEFT_OUT
from .link import Transcoder
from .own_images import marked
from .results import Delivery, SentImages
from .sending import Reception
from .study import MAX_SWEPT_IMAGES, at_finite_copies, with_shots_of


def predict_images(
    model: Transcoder, images: Images, settings: EvaluationSettings, backend: Backend | None, run: Run
) -> SentImages:
    evaluation = model.evaluation(images, replace(with_shots_of(backend, settings), use="input"))
    return deliver(evaluation, evaluation.transmissions(backend), run, closed_form=backend is None)


def deliver(
    evaluation: TranscoderEvaluation, receptions: Iterable[Reception], run: Run, *, closed_form: bool
) -> SentImages:
    """Writes the pictures and labels, and scores the images that are new to the model.

    Args:
        receptions: Those of the evaluation's cases, in order, each with the images that it was `sent`.
    """
    model, images = evaluation.model, evaluation.cases
    found, files = Columns(len(images)), _file_names(images)

    def written() -> Iterator[Reception]:
        for reception in map(partial(marked, model), receptions):
            assert reception.sent is not None
            _save_pictures(
                reception.sent, reception.squares, run.folder, files[found.filled :][: len(reception.sent)]
            )
            sure = None if reception.confidences is None else reception.confidences.round(6)
            columns = {"prediction": reception.labels, "probability": sure, "trusted": reception.trusted}
            found.extend(len(reception.sent), {**columns, "unfamiliar": reception.unfamiliar})
            yield reception

    new = ~model.learned.include(images)
    received = evaluation.judge(written(), scored=new)
    table = pd.DataFrame({"image": images.names, "received": "received/" + files, **found})
    if images.reframed.any():
        table["sent"] = np.where(images.reframed, "sent/" + files, "")
    run.write_csv("predictions.csv", table if received.received.png else table.drop(columns="received"))

    unfamiliar, untrusted = found["unfamiliar"], ~found.get("trusted", np.ones(len(images), bool))
    images = replace(images, left_out=int((~new).sum())).noting(*_notes(images, new, unfamiliar, untrusted))
    about = describe_images(model, images, framing=False)
    price = evaluation.closed_form_price if closed_form else evaluation.price
    return SentImages(
        delivery=Delivery(**vars(received), **vars(price), images=int(new.sum())),
        about=replace(about, sent=show(images, images.pixels, images.labels, unfamiliar)),
        closed_form=closed_form,
        finite_copies=[] if evaluation.copies else _at_finite_copies(evaluation, np.flatnonzero(new)),
        labels=found["prediction"].tolist() if "prediction" in found else None,
        reframed=int(images.reframed.sum()),
        unfamiliar=images.names[unfamiliar].tolist(),
    )


def _file_names(images: Images) -> NDArray[np.str_]:
    """A PNG keeps its name and any other gains `.png`, unless two pictures would then share a file."""
    short = np.where(np.strings.endswith(images.names, ".png"), images.names, images.names + ".png")
    return short if len(np.unique(short)) == len(short) else images.names + ".png"


def _save_pictures(images: Images, squares: Pixels | None, folder: Path, files: NDArray[np.str_]) -> None:
    if squares is not None:
        _save(images.in_original_shapes(squares), folder / "received", files)
    _save(images.pixels[images.reframed], folder / "sent", files[images.reframed])


def _save(pictures: Iterable[Pixels], folder: Path, files: NDArray[np.str_]) -> None:
    for parent in {Path(file).parent for file in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for file, picture in zip(files, pictures, strict=True):
        (folder / file).write_bytes(png_bytes(picture))  # Waiting for the disk would take most of the time.


def _notes(
    images: Images, new: NDArray[np.bool_], unfamiliar: NDArray[np.bool_], untrusted: NDArray[np.bool_]
) -> Iterator[str]:
    if not new.all():
        yield f"{LEFT_OUT.format((~new).sum())} They were still sent."
    if images.reframed.any():
        yield "A picture that was inverted or redrawn is in the folder sent, and is scored against that form."
    if untrusted.any():
        yield f"Not decoded with confidence, so their pictures may be wrong: {named(images, untrusted)}."
    if unfamiliar.any():
        yield f"Unlike the training images, so the model's answer means little: {named(images, unfamiliar)}."


def _at_finite_copies(evaluation: TranscoderEvaluation, places: NDArray[np.intp]) -> list[Delivery]:
    if not len(places):
        return []
    some = evaluation.cases.take(places[:: -(-len(places) // MAX_SWEPT_IMAGES)])
    return at_finite_copies(evaluation.model, some, [evaluation.epsilon], evaluation.settings)
