"""The transcoder's commands: from parsed options to the typed functions, and from their results to files."""

from argparse import Namespace
from typing import Any

import pandas as pd

from rholink.hardware import get_backend
from rholink.pipelines.data.images import read_images
from rholink.pipelines.runs import Run
from rholink.quantum.backend import Backend

from .link import Transcoder
from .settings import Architecture, Recipe
from .study import describe_reception, evaluate_transcoder, png_bytes, train_transcoder


def train(args: Namespace, run: Run) -> dict[str, Any]:
    model, result = train_transcoder(
        args.data,
        architecture=Architecture(latent_size=args.latent_size, observables=args.observables),
        recipe=Recipe(epochs=args.epochs),
        epsilon=args.epsilon,
        seed=args.seed,
        progress=True,
    )
    model.save(run.folder / "model")
    return result


def evaluate(model: Transcoder, args: Namespace, run: Run) -> dict[str, Any]:
    return evaluate_transcoder(
        model, args.data, epsilon=args.epsilon, backend=_backend(args), samples=args.samples, seed=args.seed
    )


def predict(model: Transcoder, args: Namespace, run: Run) -> dict[str, Any]:
    backend = _backend(args)
    images = read_images(args.input, size=model.architecture.size)
    if args.samples is not None:
        images = images.sample(args.samples, args.seed)
    reception = model.transmit(images, args.epsilon, backend=backend)
    files = _file_names(images.names.tolist())
    for file, picture in zip(files, reception.pictures, strict=True):
        run.write_bytes(file, png_bytes(picture))
    table = pd.DataFrame({"image": images.names, "received": files})
    if reception.confidences is not None:
        table = table.assign(prediction=reception.labels, probability=reception.confidences.round(6))
    run.write_csv("predictions.csv", table)
    return describe_reception(model, images, reception, args.epsilon)


def _backend(args: Namespace) -> Backend | None:
    """None stands for the closed form, which equals the noiseless circuits and costs far less."""
    if args.backend == "exact" and args.noise is None:
        return None
    shots = {} if args.shots is None else {"shots": args.shots}
    return get_backend(args.backend, noise=args.noise, seed=args.seed, **shots)


def _file_names(names: list[str]) -> list[str]:
    """A PNG keeps its name and any other gains `.png`, unless two pictures would then share a file."""
    short = [f"received/{name.removesuffix('.png')}.png" for name in names]
    return short if len(set(short)) == len(short) else [f"received/{name}.png" for name in names]
