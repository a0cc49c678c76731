"""`rholink compare transcoder`: the paper's experiments, and every method at the same price in copies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, product
from operator import itemgetter
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.originals import by_box
from rholink.pipelines.models import load_model
from rholink.quantum.errors import InputError, check_count
from rholink.quantum.states.bloch import invalid_share
from rholink.quantum.states.channels import check_epsilon
from rholink.quantum.states.outcomes import as_generator

from .claims import judge_claims, judge_copies
from .findings import describe_model, price, show, with_notes_of
from .learned import LearnedImages
from .link import Transcoder
from .qpie import send_qpie
from .scores import SCORES, Labels, Pixels, mean_image_psnr, mean_scores, scores_by_image
from .settings import DEFAULT_STEPS, EXPERIMENTS, MAX_COPIES, NOISELESS, SWEPT_EPSILONS, Architecture, Recipe

DIMENSIONS = (2, 4, 8, 16)
OBSERVABLES = (1, 4, 16, 32)
REFERENCE = {"latent_size": 64, "observables": 32}
COPY_FACTORS = (1 / 16, 1 / 4, 1, 4, 8, 16, 50, 256)
# The paper's link is also trained for these multiples of the copies.
RICHER = (8, 16)
# Fewer observables get more copies each, so at our price the paper's link also tries this K.
FEWER_OBSERVABLES = 8
BLOCH_DIMENSIONS = (2, 3, 4, 5, 6, 8)
_SUFFIXES = {"reconstruct": "", "classify": "-classify"}
# One transmission: the channel's ε, and the copies or None for exact values.
Point = tuple[float, int | None]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What to compare.

    Attributes:
        epochs: For every model. By default those of a `Recipe` for the copies, and about 900 steps for the
            trends and ablations.
        paper: Trains with the paper's optimiser, rate and epochs.
        epsilon, copies, states: The channel, the price, and the states that our method spreads over.
        samples: Scores this many of the test images, in place of all.
    """

    experiments: Sequence[str] = EXPERIMENTS
    epochs: int | None = None
    paper: bool = False
    task: str = "both"
    epsilon: float = 0.9
    copies: int = 4096
    states: int = 32
    seed: int = 0
    seeds: int = 2
    samples: int | None = None

    def __post_init__(self) -> None:
        check_epsilon(self.epsilon)
        check_count("The number of seeds", self.seeds, 100)
        check_count("The number of copies", self.copies, MAX_COPIES // int(max(COPY_FACTORS)))
        if not self.experiments or set(self.experiments) - set(EXPERIMENTS):
            raise InputError(f"Choose experiments from {', '.join(EXPERIMENTS)}; got {self.experiments}.")


@dataclass(frozen=True)
class _Method:
    label: str
    architecture: Architecture
    recipe: Recipe
    points: Sequence[Point]


def compare_transcoder(
    train: Images, test: Images, comparison: Comparison, folder: Path, *, workers: int | None = None
) -> dict[str, Any]:
    """Trains each method for each seed into `folder`, unless it is there already, and scores `test`."""
    test = LearnedImages.of(train).leave_out(test)
    if comparison.samples is not None:
        test = test.sample(comparison.samples, comparison.seed)
    methods = dict(_methods(comparison, train))
    seeds = range(comparison.seed, comparison.seed + comparison.seeds)
    jobs = [
        (key, Transcoder(each.architecture, each.recipe, seed=seed))
        for key, each in methods.items()
        for seed in seeds
    ]
    run = joblib.Parallel(workers or -1, return_as="generator", mmap_mode="c")
    finished = run(
        joblib.delayed(_train_and_score)(
            model, train, test, methods[key].points, folder / f"{key}-{model.seed}"
        )
        for key, model in jobs
    )
    runs: dict[str, list[dict[str, Any]]] = {key: [] for key in methods}
    for (key, _), found in zip(jobs, tqdm(finished, "Training", len(jobs), unit="model"), strict=True):
        runs[key].append(found)
    models = {key: {"label": methods[key].label, **_over_seeds(found)} for key, found in runs.items()}
    if comparison.task != "classify":
        points = dict.fromkeys(point for method in methods.values() for point in method.points)
        models |= _qpie(test, list(points), comparison.seed)
    result: dict[str, Any] = {
        "kind": "transcoder",
        "source": test.source,
        "images": len(test),
        "left_out": test.left_out,
        "training_images": len(train),
        "notes": list(with_notes_of(train, test).notes),
        "epsilon": comparison.epsilon,
        "copies": comparison.copies,
        "seeds": comparison.seeds,
        "paper_recipe": comparison.paper,
        "experiments": [name for name in EXPERIMENTS if name in comparison.experiments],
        "mean_image_psnr": mean_image_psnr(train, test),
        "sent": show(test, test.pixels, test.labels),
        "models": models,
    }
    if "copies" in comparison.experiments:
        rivals = [key for key in methods if key.startswith("noisy")]
        result["prices"] = judge_copies(models, rivals, comparison.epsilon, comparison.copies)
    if "trends" in comparison.experiments:
        result["series"] = {
            name + _SUFFIXES[task]: [_key(n, count, task) for n, count in sizes]
            for task in _separate_tasks(comparison, train)
            for name, sizes in _series().items()
        }
        result["claims"] = judge_claims(models, result["series"], result["mean_image_psnr"])
        result["bloch"] = _bloch(comparison.seed)
    for model in models.values():
        for point in model["points"]:
            del point["by_image"]
    return result


def _methods(comparison: Comparison, train: Images) -> Iterator[tuple[str, _Method]]:
    _, channels, size, _ = train.pixels.shape
    shape = Architecture(size=size, channels=channels, task=comparison.task, **REFERENCE)  # type: ignore[arg-type]
    recipe = Recipe.paper() if comparison.paper else Recipe(**NOISELESS)
    recipe = replace(recipe, epochs=comparison.epochs or recipe.epochs)
    exact: list[Point] = [(epsilon, None) for epsilon in SWEPT_EPSILONS]
    if "copies" in comparison.experiments:
        copies, epsilon, states = comparison.copies, comparison.epsilon, comparison.states
        counts = [
            count
            for factor in COPY_FACTORS
            if (count := round(factor * copies)) >= max(states, shape.settings)
        ]
        points = [
            *((epsilon, count) for count in counts),
            *((each, copies) for each in SWEPT_EPSILONS),
            *exact,
        ]
        points = list(dict.fromkeys(points))
        spread = replace(shape, states=states, observables=1, histograms=True)
        yield (
            "spread",
            _Method(f"{states} states, histograms", spread, replace(recipe, copies=copies), points),
        )
        yield "published", _Method("Paper's link, trained on exact values", shape, recipe, points)
        rivals = {
            "noisy": (shape.observables, copies),
            "noisy-fewer": (FEWER_OBSERVABLES, copies),
            **{f"noisy-{factor}x": (shape.observables, factor * copies) for factor in RICHER},
        }
        for key, (observables, count) in rivals.items():
            label = f"Paper's link, K = {observables}, trained at {count:,} copies"
            yield (
                key,
                _Method(
                    label, replace(shape, observables=observables), replace(recipe, copies=count), points
                ),
            )

    short = replace(
        recipe, epochs=recipe.epochs or math.ceil(DEFAULT_STEPS[0] * recipe.batch_size / len(train))
    )
    tasks = _separate_tasks(comparison, train)
    if "trends" in comparison.experiments:
        for task, (n, count) in product(tasks, chain(*_series().values())):
            varied = replace(shape, latent_size=n * n, observables=count, task=task)
            yield _key(n, count, task), _Method(f"n = {n}, K = {count}, to {task}", varied, short, exact)
    if "ablations" in comparison.experiments:
        whole, n, count = replace(shape, task=tasks[0]), shape.dimension, shape.observables
        yield (
            _key(n, count, whole.task),
            _Method(f"n = {n}, K = {count}, to {whole.task}", whole, short, exact),
        )
        yield "no-echonet", _Method("Without EchoNet", replace(whole, echo_subnets=0), short, exact)
        yield "no-epsilon", _Method("Without the ε input", replace(whole, epsilon_input=False), short, exact)


def _separate_tasks(comparison: Comparison, train: Images) -> list[str]:
    """The paper trains one model to reconstruct and another to classify, each on its own loss."""
    if comparison.task != "both":
        return [comparison.task]
    return ["reconstruct"] if train.labels is None or len(set(train.labels)) < 2 else list(_SUFFIXES)


def _series() -> dict[str, list[tuple[int, int]]]:
    """The n and K of each model in a trend."""
    return {
        "dimension": [(n, REFERENCE["observables"]) for n in DIMENSIONS],
        "observables": [(8, count) for count in OBSERVABLES],
    }


def _key(dimension: int, observables: int, task: str) -> str:
    return f"n{dimension}-k{observables}{_SUFFIXES[task]}"


def _train_and_score(
    model: Transcoder, train: Images, test: Images, points: Sequence[Point], folder: Path
) -> dict[str, Any]:
    saved = load_model(folder) if folder.exists() else None
    # A folder of images may have changed since an interrupted run trained on it.
    if (
        isinstance(saved, Transcoder)
        and (saved.architecture, saved.recipe) == (model.architecture, model.recipe)
        and np.array_equal(saved.fingerprints, np.unique(train.fingerprints))
    ):
        model = saved
    else:
        checkpoint = folder.with_suffix(".checkpoint")
        model.fit(train, checkpoint=checkpoint).save(folder)
        checkpoint.unlink(missing_ok=True)
    rows = []
    for epsilon, group in groupby(sorted(points, key=itemgetter(0)), key=itemgetter(0)):
        latents = model.encode(test, epsilon)
        for _, copies in group:
            outcomes = model.measure(latents, epsilon, copies=copies or math.inf, seed=model.seed)
            received = model.decode(outcomes, epsilon)
            cost = price(model.dimension, epsilon, copies, closed_form=True)
            rows.append(cost | _judged(test, received.squares, received.labels, outcomes.origin))
    return {"model": describe_model(model), "epochs": len(model.history["loss"]), "points": rows}


def _judged(images: Images, squares: Pixels | None, labels: Labels, origin: str) -> dict[str, Any]:
    scores = scores_by_image(images, squares, images.labels, labels)
    by_image = {name: values[None].astype(np.float32) for name, values in scores.items()}
    return {
        "origin": origin,
        **mean_scores(scores),
        "received": show(images, squares, labels),
        "by_image": by_image,
    }


def _over_seeds(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each score's mean and its standard deviation over seeds. The pictures are the first seed's."""
    points = []
    for rows in zip(*(run["points"] for run in runs), strict=True):
        point = dict(rows[0])
        for name in SCORES:
            values = [row[name] for row in rows if row[name] is not None]
            point[name] = float(np.mean(values)) if values else None
            point[f"{name}_spread"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        point["by_image"] = {
            name: np.vstack([row["by_image"][name] for row in rows]) for name in point["by_image"]
        }
        points.append(point)
    return {**runs[0], "points": points}


def _qpie(images: Images, points: Sequence[Point], seed: int) -> dict[str, Any]:
    rows: dict[str, list[dict[str, Any]]] = {"plain": [], "corrected": []}
    groups = by_box(images.originals, images.pixels.shape[-1])
    levels = max(images.pixels[0, :, *box].size for _, box in groups)
    for epsilon, copies in points:
        squares, generator = {name: np.zeros_like(images.pixels) for name in rows}, as_generator(seed)
        for places, box in groups:  # Padding would take copies away from the picture.
            sent = send_qpie(images.pixels[places, :, *box], epsilon, copies=copies, seed=generator)
            for name, received in squares.items():
                received[places, :, *box] = getattr(sent, name)
        cost = price(levels, epsilon, copies, closed_form=True)
        for name, found in rows.items():
            found.append(cost | _judged(images, squares[name], None, sent.origin))
    return {f"qpie-{name}": {"label": f"QPIE, {name}", "points": found} for name, found in rows.items()}


def _bloch(seed: int) -> list[dict[str, Any]]:
    """The share of random Bloch vectors that are no state, with its standard error."""
    radii = {"sphere": 1.0, "half": 0.5, "ball": None}
    return [
        {"dimension": n, **{name: invalid_share(n, radius, seed=seed) for name, radius in radii.items()}}
        for n in BLOCH_DIMENSIONS
    ]
