"""`rholink predict` for a transcoder: sends every image, and writes what was sent and what arrived."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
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
    model, images, parts = evaluation.model, evaluation.cases, []
    # A PNG keeps its name and any other gains `.png`, unless two pictures would then share a file.
    short = len({name.removesuffix(".png") for name in images.names.tolist()}) == len(images)

    def written() -> Iterator[Reception]:
        for reception in receptions:
            parts.append(_write(marked(model, reception), run.folder, short=short))
            yield reception

    new = ~model.learned.include(images)
    received = evaluation.judge(written(), scored=new)
    table = pd.concat(parts, ignore_index=True)
    run.write_csv("predictions.csv", table if images.reframed.any() else table.drop(columns="sent"))

    unfamiliar = table["unfamiliar"].to_numpy()
    untrusted = ~table["trusted"].to_numpy() if "trusted" in table else np.zeros(len(images), bool)
    images = replace(images, left_out=int((~new).sum())).noting(*_notes(images, new, unfamiliar, untrusted))
    about = describe_images(model, images, framing=False)
    price = evaluation.closed_form_price if closed_form else evaluation.price
    return SentImages(
        delivery=Delivery(**vars(received), **vars(price), images=int(new.sum())),
        about=replace(about, sent=show(images, images.pixels, images.labels, unfamiliar)),
        closed_form=closed_form,
        finite_copies=[] if evaluation.copies else _at_finite_copies(evaluation, np.flatnonzero(new)),
        labels=table["prediction"].tolist() if "prediction" in table else None,
        reframed=int(images.reframed.sum()),
        unfamiliar=images.names[unfamiliar].tolist(),
    )


def _write(reception: Reception, folder: Path, *, short: bool) -> pd.DataFrame:
    """Saves the pictures, and returns their rows of the table."""
    images = reception.sent
    assert images is not None
    files = np.array([f"{name.removesuffix('.png' * short)}.png" for name in images.names.tolist()])
    table = pd.DataFrame({"image": images.names})
    if reception.squares is not None:
        table["received"] = _save(images.in_original_shapes(reception.squares), folder, "received/" + files)
    if reception.confidences is not None:
        table = table.assign(prediction=reception.labels, probability=reception.confidences.round(6))
    if reception.trusted is not None:
        table["trusted"] = reception.trusted
    reframed = images.reframed
    _save(images.pixels[reframed], folder, "sent/" + files[reframed])
    return table.assign(unfamiliar=reception.unfamiliar, sent=np.where(reframed, "sent/" + files, ""))


def _save(pictures: Iterable[Pixels], folder: Path, files: NDArray[np.str_]) -> NDArray[np.str_]:
    for parent in {Path(file).parent for file in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for file, picture in zip(files, pictures, strict=True):
        (folder / file).write_bytes(png_bytes(picture))  # Waiting for the disk would take most of the time.
    return files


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
