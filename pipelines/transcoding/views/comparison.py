"""How `rholink compare transcoder` is shown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from rholink.pipelines.report.figures import paired_differences
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import add_legend, new_figure, series_style
from rholink.pipelines.scores import METRICS
from rholink.pipelines.transcoding.claims import leads_over_digital
from rholink.pipelines.transcoding.differences import Difference, paired_difference
from rholink.pipelines.transcoding.results import ComparedMethod, ComparedPoint, InvalidShares, LinkComparison
from rholink.pipelines.transcoding.settings import COLLAPSE_DB, DEFAULT_EPSILON, SWEPT_EPSILONS

from .parts import BY_FORMULA, CAPACITY, HEADINGS, POOLED, cells, footnoted, grid_picture, score_plots

_QPIE = ("qpie-plain", "qpie-corrected")
_CODED = ("digital", "digital-entangled", "pca", "pca-entangled", "limit", "limit-entangled")
_PRICED = ("spread", "published", "noisy", "noisy-fewer", "noisy-8x", "noisy-16x", *_QPIE)
_HEADLINE = {
    "digital": "the digital link",
    "digital-entangled": "the same on shared noiseless Bell pairs",
    "pca": "PCA under the same code",
    "spread": "analog states read in one basis",
    "noisy": "the paper's link",
}
_VERDICTS = {True: "reproduced", False: "not reproduced", None: "cannot tell"}
_MAX_PSNR = 40


def summary(result: LinkComparison) -> Table:
    claims = [f"{each.claim}: {_VERDICTS[each.reproduced]}." for each in result.claims or []]
    remarks = [_answer(result), *(result.codes or []), *(result.prices or []), *claims, _method(result)]
    return replace(_score_table(result), remarks="\n".join([*remarks, *result.notes]))


def sections(result: LinkComparison) -> list[Section]:
    parts = {"codes": _codes, "copies": _copies, "trends": _trends, "ablations": _ablations}
    details: list[str | Table | Picture] = [_method(result), _compression(result), *result.notes]
    found = [Section("Summary", _answer(result), [_score_table(result)], details)]
    found += [parts[name](result) for name in result.experiments]
    for picture in (each for section in found for each in section.pictures):
        footnoted(picture, BY_FORMULA)
    return [*found, _bloch(result.bloch)] if result.bloch else found


def _answer(result: LinkComparison) -> str:
    sentences = []
    if result.codes is not None:
        points = {
            name: result.models[key].at(result.epsilon, result.copies)
            for key, name in _HEADLINE.items()
            if key in result.models
        }
        scores = "; ".join(f"{name}, {_first_score(point)}" for name, point in points.items())
        sentences.append(f"From {result.copies:,} copies an image at ε = {result.epsilon:g}: {scores}.")
    if result.claims:
        counts = Counter(each.reproduced for each in result.claims)
        sentences.append(
            f"Of {len(result.claims)} claims about the paper's link, {counts[True]} hold at every ε, "
            f"{counts[False]} fail at some, and for {counts[None]} the test cannot tell."
        )
    if "ablations" in result.experiments:
        whole, *others = (_first_score(each.at(DEFAULT_EPSILON)) for each in _ablated(result))
        sentences.append(
            f"The paper's link scores {whole}; without EchoNet {others[0]}, and without ε {others[1]}."
        )
    sentences.append(f"These are simulated in closed form, on {result.images:,} test images.")
    return " ".join(sentences) + _collapse(result)


def _collapse(result: LinkComparison) -> str:
    """A network that has learned nothing loses every comparison, and says nothing of its method."""
    best = [
        max(scores)
        for each in result.models.values()
        if each.model and (scores := [point.psnr.value for point in each.points if point.psnr])
    ]
    if not (count := sum(each < result.mean_image_psnr + COLLAPSE_DB for each in best)):
        return ""
    which = "The networks do" if count == len(best) else "Some networks do"
    return (
        f" {which} no better than the mean training image at any ε, so their verdicts mean little. "
        "Train for more epochs, or with more images."
    )


def _first_score(point: ComparedPoint) -> str:
    key, score = next(iter(point.scores().items()))
    return score.text(METRICS[key], error=False)


def _score_table(result: LinkComparison) -> Table:
    rows = _rows(_models(result, _CODED), [(result.epsilon, result.copies)])
    if "copies" in result.experiments:
        for model in _models(result, _PRICED):  # Each with the copies that it was trained for.
            copies = model.model.trained_copies if model.model else result.copies
            rows += _rows([model], [(result.epsilon, copies)])
    exact = [key for key in result.models if key not in (*_PRICED, *_CODED)]
    rows += _rows(_models(result, exact), [(DEFAULT_EPSILON, None)])
    spread = f" and the spread over {result.seeds} seeds, in quadrature" * (result.seeds > 1)
    return Table(
        ["Method", *HEADINGS], rows, f"± is the standard error over images{spread}. {POOLED} {CAPACITY}"
    )


def _method(result: LinkComparison) -> str:
    recipe = "the paper's optimiser and rate" if result.paper_recipe else "rholink's recipe, not the paper's"
    pairing = "images and seeds" if result.seeds > 1 else "images, so it holds for these trained models alone"
    return (
        f"Every analog network is trained with {recipe}. A verdict is a paired difference at 95%, over "
        f"{pairing}. The test images are from {result.source}, and the mean training image scores "
        f"{result.mean_image_psnr:.1f} dB on them."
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


def _differences(leads: Mapping[str, Difference], score: str, base: str) -> Figure:
    metric = METRICS[score]
    intervals = {
        label: (metric.scale * lead.mean, metric.scale * lead.low, metric.scale * lead.high)
        for label, lead in leads.items()
    }
    return paired_differences(intervals, f"{metric.name} less {base} ({metric.difference_unit.strip()})")


def _compression(result: LinkComparison) -> Table:
    rows = [
        [each.label, each.epochs, model.parameters, model.latent_compression, model.outcome_compression]
        for each in result.models.values()
        if (model := each.model)
    ]
    ratios = ["Pixel values a latent number", "Pixel values a number received"]
    caption = (
        "Compression ratios of the analog links. QPIE has one amplitude and one frequency for each pixel."
    )
    return Table(["Model", "Epochs", "Parameters", *ratios], rows, caption)


def _codes(result: LinkComparison) -> Section:
    models, epsilon, copies = _models(result, _CODED), result.epsilon, result.copies
    text = (
        "The digital link sends bits under an error-correcting code, and its scores include the blocks that "
        "failed. PCA is the plain classical rival, with the best share of the bits for each component. On "
        "Bell pairs, which are assumed to be shared without noise, a copy carries more than any classical "
        "signal could. The finite-length limit gives the digital networks as many faultless bits as the best "
        "code could carry at 1% block error, up to the length of their string. A link that accepts more "
        "errors can pass it."
    )
    score, leads = leads_over_digital(result.models, epsilon, copies)
    price = f"{copies:,} copies at ε = {epsilon:g}"
    real = {model.label: model.at(epsilon, copies) for model in models if model.points[0].digital}
    curves = {model.label: _against_copies(model, epsilon) for model in models}
    limits = curves.keys() - real.keys()
    items = [
        Picture(
            "codes",
            score_plots(curves, "copies", dashed=limits),
            f"Quality against copies at ε = {epsilon:g}, for the digital methods.",
        ),
        Picture(
            "codes-differences",
            _differences(leads, score, "the digital link's"),
            f"Paired differences on the same images, each from {price}.",
        ),
        Picture(
            "codes-epsilon",
            score_plots(_against_epsilon(models, copies), dashed=limits),
            f"Quality against ε, from {copies:,} copies.",
        ),
        grid_picture(
            "codes-pictures",
            result.sent,
            {label: point.received for label, point in real.items()},
            f"What the codes make of {price}. A wrong class is orange.",
        ),
    ]
    rows = [
        [
            model.label,
            *cells(row, row),
            f"{row.usable_bits:,.0f}",
            code.carried_bits,
            code.pairs,
            code.untrusted,
        ]
        for model in models
        for row in model.points
        if (code := row.digital)
    ]
    columns = ["Method", *HEADINGS, "Limit (bits)", "Bits sent", "Bell pairs", "Untrusted"]
    table = Table(
        columns, rows, "An untrusted block was not decoded with confidence; the count is the first seed's."
    )
    return Section(
        "Digital codes, with and without entanglement", text, items, [*(result.codes or []), table]
    )


def _copies(result: LinkComparison) -> Section:
    models, epsilon, copies = _models(result, _PRICED), result.epsilon, result.copies
    text = (
        "A state can be measured once, so the price of an image is its number of copies. Every method here "
        "gets the same number, with real sampled outcomes. The networks are trained alike, and each is "
        "judged at the copies that it was trained for; away from those it does worse than it could. "
        "QPIE's states are larger, with a level for each pixel value, and its receiver is given each image's "
        "norm for free.\n\n"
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
            f"Quality against copies at ε = {epsilon:g}; further left is cheaper.",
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
            f"With {copies:,} copies no method can undo the channel.",
        ),
    ]
    table = Table(["Method", *HEADINGS], _rows(models, [*points, (DEFAULT_EPSILON, None)]))
    return Section("Analog links at the same price", text, items, [*(result.prices or []), table])


def _trends(result: LinkComparison) -> Section:
    text = (
        "The paper's setting: one state, exact expectation values, and a model of its own for each task. A "
        "trend holds at an ε if its last model is clearly ahead of its first, and no step between them goes "
        "clearly the other way. It is reproduced if it holds at every ε."
    )
    claims, strengths = result.claims or [], [f"{epsilon:g}" for epsilon in SWEPT_EPSILONS]
    words = {True: "yes", False: "no", None: "cannot tell"}
    verdicts = [
        [each.claim, *(words[each.by_epsilon[key]] if key in each.by_epsilon else None for key in strengths)]
        for each in claims
    ]
    items: list[Table | Picture] = [
        Table(["The paper's claim", *(f"ε = {key}" for key in strengths)], verdicts)
    ]
    evidence = Table(["The paper's claim", "Evidence"], [[each.claim, each.evidence] for each in claims])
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
    return Section("The paper's trends", text, items, [evidence])


def _ablated(result: LinkComparison) -> list[ComparedMethod]:
    return [_models(result, ("n8-k32", "n8-k32-classify"))[0], *_models(result, ("no-echonet", "no-epsilon"))]


def _ablations(result: LinkComparison) -> Section:
    models = _ablated(result)
    table = Table(["Model", *HEADINGS], _rows(models, [(0.0, None), (DEFAULT_EPSILON, None), (0.9, None)]))
    whole, *others = (model.at(DEFAULT_EPSILON) for model in models)
    score = next(iter(whole.by_image))
    leads = {
        model.label: paired_difference(point.by_image[score], whole.by_image[score], score)
        for model, point in zip(models[1:], others, strict=True)
    }
    pictures = [
        Picture("ablations", score_plots(_against_epsilon(models)), "Scores against ε, with exact values."),
        Picture(
            "ablations-differences",
            _differences(leads, score, "the whole model's"),
            f"Paired differences on the same images, at ε = {DEFAULT_EPSILON}.",
        ),
    ]
    text = "The same model and training without Channel EchoNet, and with neither end told ε."
    return Section("What EchoNet and the ε input add", text, pictures, [table])


def _bloch(rows: Sequence[InvalidShares]) -> Section:
    figure, axes = new_figure()
    labels = {"sphere": "Unit vectors", "ball": "Uniform in the unit ball", "half": "Vectors of length 0.5"}
    dimensions = [row.dimension for row in rows]
    for number, (key, label) in enumerate(labels.items()):
        shares, errors = 100 * np.array([getattr(row, key) for row in rows]).T
        axes.errorbar(dimensions, shares, errors, label=label, **series_style(number))
    axes.plot(
        dimensions, [0] * len(rows), color="black", linestyle="--", label="Cholesky map, by construction"
    )
    axes.set(xlabel="Dimension n (levels)", ylabel="No valid state (%)")
    add_legend(figure)
    caption = (
        "Beyond a qubit, most Bloch vectors give a matrix with a negative eigenvalue. LL† never has one."
    )
    text = "The generalised Bloch map would be the obvious way from a vector to a state."
    return Section("Why not the Bloch map", text, [Picture("bloch", figure, caption)], folded=True)
