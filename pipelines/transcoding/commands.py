"""The transcoder's commands: from parsed options to the typed functions, and from their results to files."""

import math
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rholink.hardware import get_backend
from rholink.pipelines.arguments import given_options
from rholink.pipelines.data.dataset import Indices
from rholink.pipelines.data.images import Images, read_images
from rholink.pipelines.models import load_model
from rholink.pipelines.runs import CHECKPOINT, Run
from rholink.quantum.backend import Backend
from rholink.quantum.errors import InputError

from .findings import describe_images, judge, png_bytes, price
from .learned import LEFT_OUT
from .link import Reception, Transcoder
from .scores import mean_scores, score
from .settings import IMAGE_SIZE, NOISELESS, Architecture, Recipe
from .sources import training_split, unseen_images, where
from .study import at_finite_copies, evaluate_transcoder, run_circuits, train_and_score

NOISY_TEST_IMAGES = 1000


def train(args: Namespace, run: Run) -> dict[str, Any]:
    start = None if args.start is None else load_model(args.start)
    if start is not None and not isinstance(start, Transcoder):
        raise InputError(f"{args.start} is a sensing model. Give --from a transcoder.")
    shape, recipe = _architecture(args, start), _recipe(args, start)
    Transcoder(shape, recipe)  # Checks them together, before any image is read.
    noisy = None if args.noise is None else get_backend("exact", noise=args.noise)
    channels = shape.channels if start else args.channels
    images, test = training_split(args.data, size=shape.size, channels=channels, seed=args.seed)
    model = Transcoder(replace(shape, channels=images.pixels.shape[1]), recipe, seed=args.seed)
    result = train_and_score(
        model,
        images,
        test,
        epsilon=args.epsilon,
        start=start,
        backend=get_backend("exact") if args.circuits else None,
        noise=args.noise,
        checkpoint=run.folder / CHECKPOINT,
        gpu=args.gpu,
        progress=True,
    )
    model.data = where(args.data)
    model.save(run.folder / "model")
    if noisy is not None:
        few = model.unseen(test).sample(NOISY_TEST_IMAGES, args.seed)
        result["circuits"] = run_circuits(model, few, args.epsilon, noisy, seed=args.seed)
        result["capacity_bits"] = None
        if start is not None:
            result["circuits"]["before"] = judge(
                few,
                start.transmit(
                    few, args.epsilon, backend=noisy, copies=recipe.copies or math.inf, seed=args.seed
                ),
            )
    return result


def compare(args: Namespace, run: Run) -> dict[str, Any]:
    from .compare import Comparison, compare_transcoder

    names = (
        "experiments",
        "epochs",
        "paper",
        "task",
        "epsilon",
        "copies",
        "states",
        "seed",
        "seeds",
        "samples",
    )
    comparison = Comparison(**given_options(args, *names))
    size = Architecture(size=args.size or IMAGE_SIZE).size
    images, test = training_split(args.data, size=size, channels=args.channels, seed=args.seed)
    return compare_transcoder(images, test, comparison, run.folder / "models", workers=args.workers)


def evaluate(model: Transcoder, args: Namespace, run: Run) -> dict[str, Any]:
    sending = _sending(model, args)
    images = unseen_images(model, args.data)
    if args.samples is not None:
        images = images.sample(args.samples, args.seed)
    return evaluate_transcoder(model, images, epsilon=args.epsilon, **sending)


def evaluate_images(model: Transcoder, images: Images, settings: Any, backend: Backend | None) -> Any:
    if settings.samples is not None:
        images = images.sample(settings.samples, settings.seed)
    return evaluate_transcoder(model, images, epsilon=settings.epsilon, **_under(model, settings, backend))


def _under(model: Transcoder, settings: Any, backend: Backend | None) -> dict[str, Any]:
    copies = settings.copies if settings.shots is None else settings.shots * model.architecture.settings
    return {"backend": backend, "copies": copies, "preparation": settings.preparation, "seed": settings.seed}


def predict(model: Transcoder, args: Namespace, run: Run) -> dict[str, Any]:
    sending = _sending(model, args)
    images = read_images(args.input, size=model.architecture.size, channels=model.architecture.channels)
    return predict_images(model, images, args, sending["backend"], run)


def predict_images(model: Transcoder, images: Images, args: Any, backend: Backend | None, run: Run) -> Any:
    sending = _under(model, args, backend)
    if args.samples is not None:
        images = images.sample(args.samples, args.seed)
    reception = model.transmit(images, args.epsilon, **sending)
    table = pd.DataFrame({"image": images.names})
    if reception.squares is not None:
        table["received"] = _file_names(images.names.tolist())
        for folder in {Path(file).parent for file in table["received"]}:
            (run.folder / folder).mkdir(parents=True, exist_ok=True)
        for file, picture in zip(
            table["received"], images.in_original_shapes(reception.squares), strict=True
        ):
            # Waiting for the disk after each would take most of the time.
            (run.folder / file).write_bytes(png_bytes(picture))
    if reception.confidences is not None:
        table = table.assign(prediction=reception.labels, probability=reception.confidences.round(6))
    run.write_csv("predictions.csv", table)
    copies = model.copies_for(sending["copies"], sending["backend"])
    new = np.flatnonzero(~model.learned.include(images))
    if left_out := len(images) - len(new):
        images = replace(images, left_out=left_out).noting(
            f"{LEFT_OUT.format(left_out)} They were still sent."
        )
    scored = images.take(new)
    return {
        **describe_images(model, images),
        **price(model.dimension, args.epsilon, copies, closed_form=sending["backend"] is None),
        "closed_form": sending["backend"] is None,
        **judge(images, reception),
        **(_scores(scored, reception, new) if left_out else {}),
        "finite_copies": at_finite_copies(model, scored, [args.epsilon], args.seed)
        if len(new) and not copies
        else [],
        "labels": None if reception.labels is None else reception.labels.tolist(),
    }


def _scores(images: Images, reception: Reception, places: Indices) -> dict[str, Any]:
    """The scores of the `images` that lie at these places of the reception."""
    if not len(images):
        return mean_scores({})
    squares = None if reception.squares is None else reception.squares[places]
    labels = None if reception.labels is None else reception.labels[places]
    return score(images, squares, images.labels, labels)


def _architecture(args: Namespace, start: Transcoder | None) -> Architecture:
    given = given_options(args, "latent_size", "observables", "states", "task", "size", "channels", "width")
    if args.outcomes is not None:
        given["histograms"] = args.outcomes == "histograms"
    if start is None:
        if given.setdefault("histograms", given.get("states", 1) > 1):
            given.setdefault("observables", 1)
        return Architecture(**given)
    for name, value in given.items():
        if name != "task" and value != getattr(start.architecture, name):
            option = "outcomes" if name == "histograms" else name.replace("_", "-")
            raise InputError(f"--from keeps the model's shape, and --{option} would change it. Leave it out.")
    return replace(start.architecture, **given)


def _recipe(args: Namespace, start: Transcoder | None) -> Recipe:
    given = given_options(args, "epochs", "copies")
    if start is not None:
        given.setdefault("copies", start.recipe.copies)
    if given.get("copies") == math.inf:
        given |= {"copies": None, **NOISELESS}
    if args.paper:
        return Recipe.paper(**given)
    return Recipe(**given) if start is None else Recipe.fine_tuning(noise=args.noise is not None, **given)


def _sending(model: Transcoder, args: Namespace) -> dict[str, Any]:
    """The options of `Transcoder.transmit`."""
    copies = args.copies if args.shots is None else args.shots * model.architecture.settings
    # The closed form equals the noiseless circuits, and costs far less.
    backend: Backend | None = None if args.backend == "exact" and args.noise is None else None
    model.copies_for(copies, backend)
    return {"backend": backend, "copies": copies, "preparation": args.preparation, "seed": args.seed}


def _file_names(names: list[str]) -> list[str]:
    """A PNG keeps its name and any other gains `.png`, unless two pictures would then share a file."""
    short = [f"received/{name.removesuffix('.png')}.png" for name in names]
    return short if len(set(short)) == len(short) else [f"received/{name}.png" for name in names]
