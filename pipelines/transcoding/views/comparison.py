"""How `rholink compare transcoder` is shown."""

from collections.abc import Mapping, Sequence

import numpy as np

from rholink.pipelines.report.figures import new_figure
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.transcoding.results import (
    ComparedMethod,
    ComparedPoint,
    InvalidShares,
    LinkComparison,
    PaperClaim,
)
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON, SWEPT_EPSILONS

from .parts import CAPACITY, HEADINGS, cells, grid_picture, score_plots

_QPIE = ("qpie-plain", "qpie-corrected")
_PRICED = ("spread", "published", "noisy", "noisy-fewer", "noisy-8x", "noisy-16x", *_QPIE)
_MAX_PSNR = 40


def summary(result: LinkComparison) -> Table:
    rows, remarks = [], [_method(result)]
    if "copies" in result.experiments:
        for model in _models(result, _PRICED):  # Each with the copies that it was trained for.
            copies = model.model.trained_copies if model.model else result.copies
            rows += _rows([model], [(result.epsilon, copies)])
        remarks += result.prices or []
    exact = [key for key in result.models if key not in _PRICED]
    rows += _rows(_models(result, exact), [(DEFAULT_EPSILON, None)])
    remarks += [f"{each.claim}: {_verdict(each)}." for each in result.claims or []]
    return Table(["Method", *HEADINGS], rows, "\n".join([*remarks, *result.notes]))


def sections(result: LinkComparison) -> list[Section]:
    parts = {"copies": _copies, "trends": _trends, "ablations": _ablations}
    found = [Section("Summary", "", [summary(result), _compression(result)])]
    found += [parts[name](result) for name in result.experiments]
    return [*found, _bloch(result.bloch)] if result.bloch else found


def _method(result: LinkComparison) -> str:
    seeds = result.seeds
    spread = f" and the spread over {seeds} seeds, in quadrature" if seeds > 1 else "; each model is one seed"
    recipe = "the paper's optimiser and rate" if result.paper_recipe else "rholink's recipe, not the paper's"
    pairing = "images and seeds" if seeds > 1 else "images, so it holds for these trained models alone"
    return (
        f"Every network is trained with {recipe}. A verdict is a paired difference at 95%, over {pairing}. "
        f"{result.images:,} test images from {result.source}, in closed form. ± is the standard error "
        f"over images{spread}. The mean image scores {result.mean_image_psnr:.1f} dB. {CAPACITY}"
    )


def _models(result: LinkComparison, keys: Sequence[str]) -> list[ComparedMethod]:
    return [result.models[key] for key in keys if key in result.models]


def _rows(models: Sequence[ComparedMethod], points: Sequence[tuple[float, int | None]]) -> list[list[object]]:
    found = ((model.label, model.at(*point)) for model in models for point in points)
    return [[label, *cells(point, point)] for label, point in found]


def _against_epsilon(
    models: Sequence[ComparedMethod], copies: int | None = None
) -> Mapping[str, list[ComparedPoint]]:
    return {model.label: [model.at(epsilon, copies) for epsilon in SWEPT_EPSILONS] for model in models}


def _against_copies(model: ComparedMethod, epsilon: float) -> list[ComparedPoint]:
    rows = [row for row in model.points if row.epsilon == epsilon and row.copies]
    return sorted(rows, key=lambda row: row.copies or 0)


def _compression(result: LinkComparison) -> Table:
    rows = [
        [each.label, each.epochs, model.parameters, model.latent_compression, model.outcome_compression]
        for each in result.models.values()
        if (model := each.model)
    ]
    ratios = ["Pixel values a latent number", "Pixel values a number received"]
    caption = "Compression ratios. QPIE has one amplitude and one frequency for each pixel."
    return Table(["Model", "Epochs", "Parameters", *ratios], rows, caption)


def _copies(result: LinkComparison) -> Section:
    models, epsilon, copies = _models(result, _PRICED), result.epsilon, result.copies
    text = (
        "A state can be measured once, so the price of an image is its number of copies. Every method here "
        "gets the same number, with real sampled outcomes. The networks are trained alike, and each is "
        "judged at the copies that it was trained for; away from those it does worse than it could. "
        "QPIE's receiver is given each image's norm for free.\n\n"
        "Spread over many states that are read in one basis, the code tends to classical signalling, which "
        "is optimal for the depolarizing channel. Its gain is no quantum advantage."
    )
    curves = {model.label: _against_copies(model, epsilon) for model in models}
    points = [(epsilon, row.copies) for row in curves[models[0].label]]
    received = {model.label: model.at(epsilon, copies).received for model in models}
    items: list[Table | Picture] = [
        Picture(
            "copies",
            score_plots(curves, "copies", max_psnr=_MAX_PSNR),
            f"Quality against copies at ε = {epsilon:g}; further left is cheaper. "
            + " ".join(result.prices or []),
        ),
        grid_picture(
            "copies-pictures",
            result.sent,
            received,
            f"What each method makes of {copies:,} copies at ε = {epsilon:g}. A wrong class is orange.",
        ),
        Picture(
            "copies-epsilon",
            score_plots(_against_epsilon(models, copies), max_psnr=_MAX_PSNR),
            f"With {copies:,} copies no method can undo the channel. The highest curve is the one to choose.",
        ),
        Table(["Method", *HEADINGS], _rows(models, [*points, (DEFAULT_EPSILON, None)]), CAPACITY),
    ]
    return Section("The same picture from fewer copies", text, items)


def _trends(result: LinkComparison) -> Section:
    text = (
        "The paper's setting: one state, exact expectation values, and a model of its own for each task. A "
        f"trend is reproduced if, at ε = {DEFAULT_EPSILON}, its last model is clearly ahead of its first, "
        "and no step between them goes clearly the other way."
    )
    claims = [[each.claim, _verdict(each), each.evidence] for each in result.claims or []]
    items: list[Table | Picture] = [Table(["The paper's claim", "Verdict", "Evidence"], claims)]
    lessons = {
        "dimension": "A state holds n² − 1 numbers, so a larger n can help only until that reaches K.",
        "observables": "The receiver gets K numbers, so K limits what it can recover.",
    }
    for name, keys in (result.series or {}).items():
        models = _models(result, keys)
        lesson, _, classify = name.partition("-")
        curves = _against_epsilon(models if classify else [*models, *_models(result, _QPIE[:1])])
        caption = lessons[lesson]
        caption += "" if classify else " QPIE that knows ε is perfect with exact values, and is not drawn."
        figure = score_plots(curves, max_psnr=_MAX_PSNR)
        items.append(Picture(f"trend-{name}", figure, caption))
        if classify:
            continue
        received = {model.label: model.at(SWEPT_EPSILONS[-1]).received for model in models}
        caption = f"Received at ε = {SWEPT_EPSILONS[-1]}, with exact values. {lessons[name]}"
        items.append(grid_picture(f"trend-{name}-pictures", result.sent, received, caption))
    return Section("The paper's trends", text, items)


def _ablations(result: LinkComparison) -> Section:
    whole = _models(result, ("n8-k32", "n8-k32-classify"))[0]
    models = [whole, *_models(result, ("no-echonet", "no-epsilon"))]
    table = Table(["Model", *HEADINGS], _rows(models, [(0.0, None), (DEFAULT_EPSILON, None), (0.9, None)]))
    caption = "The gap between the first curve and each other is what the missing part adds."
    picture = Picture("ablations", score_plots(_against_epsilon(models)), caption)
    text = "The same model and training without Channel EchoNet, and with neither end told ε."
    return Section("What EchoNet and the ε input add", text, [picture, table])


def _bloch(rows: Sequence[InvalidShares]) -> Section:
    figure, axes = new_figure(height=3.4)
    labels = {"sphere": "Unit vectors", "ball": "Uniform in the unit ball", "half": "Vectors of length 0.5"}
    dimensions = [row.dimension for row in rows]
    for key, label in labels.items():
        shares, errors = 100 * np.array([getattr(row, key) for row in rows]).T
        axes.errorbar(dimensions, shares, errors, marker="o", markersize=4, label=label)
    axes.plot(
        dimensions, [0] * len(rows), color="black", linestyle="--", label="Cholesky map, by construction"
    )
    axes.set(xlabel="Dimension n (levels)", ylabel="Vectors that give no valid state (%)")
    axes.legend(frameon=False)
    caption = (
        "Beyond a qubit, most Bloch vectors give a matrix with a negative eigenvalue. LL† never has one."
    )
    text = "The generalised Bloch map would be the obvious way from a vector to a state."
    return Section("Why not the Bloch map", text, [Picture("bloch", figure, caption)])


def _verdict(claim: PaperClaim) -> str:
    return {True: "reproduced", False: "not reproduced", None: "cannot tell"}[claim.reproduced]
