"""`rholink compare transcoder`: the paper's experiments, and every method at the same price in copies."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, product
from operator import itemgetter
from pathlib import Path

import joblib
import numpy as np
from tqdm import tqdm

from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.originals import by_box
from rholink.pipelines.scores import METRICS, PSNR, Score
from rholink.pipelines.storage import read_model
from rholink.quantum.states.bloch import invalid_share
from rholink.quantum.states.channels import check_epsilon
from rholink.quantum.states.outcomes import as_generator

from .claims import judge_claims, judge_codes, judge_copies
from .compare_codes import score_digital, score_pca
from .findings import closed_form_price, compared_point, describe_model, show, with_notes_of
from .learned import LearnedImages
from .link import Transcoder
from .qpie import send_qpie
from .results import ComparedMethod, ComparedPoint, InvalidShares, LinkComparison
from .scores import mean_image_psnr, pooled_psnr
from .settings import (
    COPY_FACTORS,
    DEFAULT_STEPS,
    EXPERIMENTS,
    SWEPT_EPSILONS,
    Architecture,
    LinkComparisonSettings,
    Recipe,
)

DIMENSIONS = (2, 4, 8, 16)
OBSERVABLES = (1, 4, 16, 32)
REFERENCE = Architecture(latent_size=64, observables=32)
# The paper's link is also trained for these multiples of the copies.
RICHER = (8, 16)
# Fewer observables get more copies each, so at our price the paper's link also tries this K.
FEWER_OBSERVABLES = 8
CODED_COPY_FACTORS = (1 / 16, 1 / 4, 1 / 2, 1, 4)
BLOCH_DIMENSIONS = (2, 3, 4, 5, 6, 8)
_SUFFIXES = {"reconstruct": "", "classify": "-classify"}
# One transmission: the channel's ε, and the copies or None for exact values.
Point = tuple[float, int | None]
_EXACT = tuple((epsilon, None) for epsilon in SWEPT_EPSILONS)


@dataclass(frozen=True)
class _Method:
    label: str
    architecture: Architecture
    recipe: Recipe
    points: Sequence[Point] = _EXACT


def compare_transcoder(
    train: Images, test: Images, settings: LinkComparisonSettings, folder: Path, *, workers: int | None = None
) -> LinkComparison:
    """Trains each method for each seed into `folder`, unless it is there already, and scores `test`."""
    check_epsilon(settings.epsilon)
    test = LearnedImages.of(train).leave_out(test)
    if settings.samples is not None:
        test = test.sample(settings.samples, settings.seed)
    if "copies" in settings.experiments:  # At one price, the analog links never stand without the digital.
        settings = replace(settings, experiments=[*settings.experiments, "codes"])
    methods = _methods(settings, train)
    seeds = range(settings.seed, settings.seed + settings.seeds)
    jobs = [
        joblib.delayed(_train_and_score)(key, method, seed, train, test, folder / f"{key}-{seed}")
        for (key, method), seed in product(methods.items(), seeds)
    ]
    if (digital := methods.get("digital")) and settings.task != "classify":
        levels = digital.architecture.dimension
        jobs.append(joblib.delayed(score_pca)(train, test, digital.points, levels, settings.seed))
    finished = joblib.Parallel(workers or -1, return_as="generator", mmap_mode="c")(jobs)
    runs = defaultdict(list)
    for scored in tqdm(finished, "Training", len(jobs), unit="model"):
        for key, run in scored.items():
            runs[key].append(run)
    models = {key: _over_seeds(each) for key, each in runs.items()}
    points = dict.fromkeys(
        point for method in methods.values() if method is not digital for point in method.points
    )
    if points and settings.task != "classify":
        models |= _qpie(test, list(points), settings.seed)
    result = LinkComparison(
        source=test.source,
        images=len(test),
        left_out=test.left_out,
        training_images=len(train),
        notes=with_notes_of(train, test).notes,
        epsilon=settings.epsilon,
        copies=settings.copies,
        seeds=settings.seeds,
        paper_recipe=settings.paper,
        experiments=[name for name in EXPERIMENTS if name in settings.experiments],
        mean_image_psnr=mean_image_psnr(train, test),
        sent=show(test, test.pixels, test.labels),
        models=models,
    )
    if "codes" in settings.experiments:
        result = replace(result, codes=judge_codes(models, settings.epsilon, settings.copies))
    if "copies" in settings.experiments:
        rivals = [key for key in methods if key.startswith("noisy")]
        result = replace(result, prices=judge_copies(models, rivals, settings.epsilon, settings.copies))
    if "trends" in settings.experiments:
        series = {
            name + _SUFFIXES[task]: [_key(n, count, task) for n, count in sizes]
            for task in _separate_tasks(settings, train)
            for name, sizes in _series().items()
        }
        claims = judge_claims(models, series, result.mean_image_psnr)
        result = replace(result, series=series, claims=claims, bloch=_bloch(settings.seed))
    return result


def _methods(settings: LinkComparisonSettings, train: Images) -> dict[str, _Method]:
    shape = replace(REFERENCE, size=train.pixels.shape[-1], channels=train.channels, task=settings.task)
    recipe = Recipe.paper() if settings.paper else Recipe().noiseless()
    recipe = replace(recipe, epochs=settings.epochs or recipe.epochs)
    methods = _at_one_price(settings, shape, recipe) if "copies" in settings.experiments else {}
    if "codes" in settings.experiments:
        methods["digital"] = _digital(settings, shape)
    epochs = recipe.epochs or math.ceil(DEFAULT_STEPS[0] * recipe.batch_size / len(train))
    short, tasks = replace(recipe, epochs=epochs), _separate_tasks(settings, train)
    sizes = list(product(tasks, chain(*_series().values()))) if "trends" in settings.experiments else []
    if "ablations" in settings.experiments:
        sizes.append((tasks[0], (shape.dimension, shape.observables)))
    for task, (n, count) in sizes:
        varied = replace(shape, latent_size=n * n, observables=count, task=task)
        methods[_key(n, count, task)] = _Method(f"n = {n}, K = {count}, to {task}", varied, short)
    if "ablations" in settings.experiments:
        whole = replace(shape, task=tasks[0])
        methods["no-echonet"] = _Method("Without EchoNet", replace(whole, echo_subnets=0), short)
        methods["no-epsilon"] = _Method("Without the ε input", replace(whole, epsilon_input=False), short)
    return methods


def _digital(settings: LinkComparisonSettings, shape: Architecture) -> _Method:
    priced = [(settings.epsilon, math.ceil(factor * settings.copies)) for factor in CODED_COPY_FACTORS]
    points = dict.fromkeys([*priced, *((each, settings.copies) for each in SWEPT_EPSILONS)])
    coded = Architecture.coded(size=shape.size, channels=shape.channels, task=shape.task)
    return _Method("Digital", coded, Recipe.coded(epochs=settings.epochs), list(points))


def _at_one_price(
    settings: LinkComparisonSettings, shape: Architecture, recipe: Recipe
) -> dict[str, _Method]:
    copies, states = settings.copies, settings.states
    counts = [round(factor * copies) for factor in COPY_FACTORS]
    priced = [(settings.epsilon, count) for count in counts if count >= max(states, shape.settings)]
    points = list(dict.fromkeys([*priced, *((each, copies) for each in SWEPT_EPSILONS), *_EXACT]))
    spread = replace(shape, states=states, observables=1, histograms=True)
    methods = {
        "spread": _Method(f"{states} states, histograms", spread, replace(recipe, copies=copies), points),
        "published": _Method("Paper's link, trained on exact values", shape, recipe, points),
    }
    rivals = {
        "noisy": (shape, copies),
        "noisy-fewer": (replace(shape, observables=FEWER_OBSERVABLES), copies),
        **{f"noisy-{factor}x": (shape, factor * copies) for factor in RICHER},
    }
    for key, (rival, count) in rivals.items():
        label = f"Paper's link, K = {rival.observables}, trained at {count:,} copies"
        methods[key] = _Method(label, rival, replace(recipe, copies=count), points)
    return methods


def _separate_tasks(settings: LinkComparisonSettings, train: Images) -> list[str]:
    """The paper trains one model to reconstruct and another to classify, each on its own loss."""
    if settings.task != "both":
        return [settings.task]
    return ["reconstruct"] if train.labels is None or len(set(train.labels)) < 2 else list(_SUFFIXES)


def _series() -> dict[str, list[tuple[int, int]]]:
    """The n and K of each model in a trend."""
    return {
        "dimension": [(n, REFERENCE.observables) for n in DIMENSIONS],
        "observables": [(8, count) for count in OBSERVABLES],
    }


def _key(dimension: int, observables: int, task: str) -> str:
    return f"n{dimension}-k{observables}{_SUFFIXES[task]}"


def _train_and_score(
    key: str, method: _Method, seed: int, train: Images, test: Images, folder: Path
) -> dict[str, ComparedMethod]:
    model = Transcoder(method.architecture, method.recipe, seed=seed)
    stored = read_model(folder) if folder.exists() else None
    saved = Transcoder.restore(stored.settings, stored.tensors()) if stored else None
    # A folder of images may have changed since an interrupted run trained on it.
    if (
        saved is not None
        and (saved.architecture, saved.recipe) == (model.architecture, model.recipe)
        and np.array_equal(saved.fingerprints, np.unique(train.fingerprints))
    ):
        model = saved
    else:
        checkpoint = folder.with_suffix(".checkpoint")
        model.fit(train, checkpoint=checkpoint).save(folder)
        checkpoint.unlink(missing_ok=True)
    if model.architecture.digital:
        return score_digital(model, test, method.points)
    rows = []
    for epsilon, group in groupby(sorted(method.points, key=itemgetter(0)), key=itemgetter(0)):
        latents = model.encode(test, epsilon)
        for _, copies in group:
            outcomes = model.measure(latents, epsilon, copies=copies or math.inf, seed=model.seed)
            received = model.decode(outcomes, epsilon)
            price = closed_form_price(model.dimension, epsilon, copies)
            rows.append(compared_point(test, received.squares, received.labels, outcomes.origin, price))
    epochs = len(model.history["loss"])
    return {key: ComparedMethod(label=method.label, model=describe_model(model), epochs=epochs, points=rows)}


def _over_seeds(runs: Sequence[ComparedMethod]) -> ComparedMethod:
    points = []
    for seeds in zip(*(run.points for run in runs), strict=True):
        means, by_image = {}, {}
        spreads: dict[str, float | None] = {f"{key}_spread": None for key in METRICS}
        for key, first in seeds[0].scores().items():
            values = [point.scores()[key].value for point in seeds]
            means[key] = Score(float(np.mean(values)), first.error)
            spreads[f"{key}_spread"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
            by_image[key] = np.vstack([point.by_image[key] for point in seeds])
        pooled = pooled_psnr(by_image[PSNR.key]) if PSNR.key in by_image else None
        points.append(replace(seeds[0], **means, pooled_psnr=pooled, spreads=spreads, by_image=by_image))
    return replace(runs[0], points=points)


def _qpie(images: Images, points: Sequence[Point], seed: int) -> dict[str, ComparedMethod]:
    rows: dict[str, list[ComparedPoint]] = {"plain": [], "corrected": []}
    groups = by_box(images.originals, images.pixels.shape[-1])
    levels = max(images.pixels[0, :, *box].size for _, box in groups)
    for epsilon, copies in points:
        squares, generator = {name: np.zeros_like(images.pixels) for name in rows}, as_generator(seed)
        for places, box in groups:  # Padding would take copies away from the picture.
            sent = send_qpie(images.pixels[places, :, *box], epsilon, copies=copies, seed=generator)
            for name, received in squares.items():
                received[places, :, *box] = getattr(sent, name)
        price = closed_form_price(levels, epsilon, copies)
        for name, found in rows.items():
            found.append(compared_point(images, squares[name], None, sent.origin, price))
    return {f"qpie-{name}": ComparedMethod(label=f"QPIE, {name}", points=each) for name, each in rows.items()}


def _bloch(seed: int) -> list[InvalidShares]:
    radii = {"sphere": 1.0, "half": 0.5, "ball": None}
    return [
        InvalidShares(
            dimension=n, **{name: invalid_share(n, each, seed=seed) for name, each in radii.items()}
        )
        for n in BLOCH_DIMENSIONS
    ]
