"""The digital methods of a comparison, each with and without Bell pairs: our link, its limit, and PCA."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from rholink.pipelines.data.images import Images
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.states.outcomes import as_generator
from rholink.quantum.states.symbols import SymbolLink

from .coded_link import CodedLink, by_formula
from .findings import capacity_of, compared_point, describe_code, describe_model
from .link import Transcoder
from .pca import PcaQuantiser
from .results import ComparedMethod, Price

PCA_BITS = 1024
_LINKS = {False: ("", ""), True: ("-entangled", ", on Bell pairs")}
Points = Sequence[tuple[float, int | None]]


def score_digital(model: Transcoder, test: Images, points: Points) -> dict[str, ComparedMethod]:
    """The link itself, and its networks with as many faultless bits as the best code could carry."""
    methods = {}
    for entangled, (suffix, words) in _LINKS.items():
        sent, ideal = [], []
        for epsilon, copies in points:
            settings = EvaluationSettings(use="input", epsilon=epsilon, copies=copies, entangled=entangled)
            evaluation = model.evaluation(test, settings)
            got = model.transmit(test, epsilon, copies=copies, entangled=entangled, seed=model.seed)
            limit = model.symbol_link(entangled=entangled).usable_bits(epsilon, copies or 1)
            point, best = (
                compared_point(
                    test,
                    each.squares,
                    each.labels,
                    each.outcomes.origin,
                    evaluation.closed_form_price,
                    each.trusted,
                )
                for each in (got, model.without_errors(test, int(limit)))
            )
            sent.append(replace(point, digital=evaluation.code_facts(got), usable_bits=limit))
            ideal.append(replace(best, usable_bits=limit))
        facts, epochs = describe_model(model), len(model.history["loss"])
        methods[f"digital{suffix}"] = ComparedMethod(
            label=f"Digital{words}", model=facts, epochs=epochs, points=sent
        )
        methods[f"limit{suffix}"] = ComparedMethod(label=f"Finite-length limit{words}", points=ideal)
    return methods


def score_pca(
    train: Images, test: Images, points: Points, dimension: int, seed: int
) -> dict[str, ComparedMethod]:
    """Principal components under the digital link's own error-correcting code, through the same channel."""
    quantiser, methods = PcaQuantiser(train.pixels, PCA_BITS), {}
    for entangled, (suffix, words) in _LINKS.items():
        link, rows = SymbolLink(dimension, entangled=entangled), []
        for epsilon, copies in points:
            assert copies
            coded = CodedLink(link, epsilon, copies, len(quantiser.order))
            bits = torch.from_numpy(quantiser.encode(test.pixels, coded.code.bits))
            decoded = coded.closed_form([bits], epsilon, as_generator(seed))
            capacity = capacity_of(link.channel, epsilon, copies, entangled=entangled)
            price = Price(epsilon=epsilon, copies=copies, capacity_bits=capacity, entangled=entangled)
            facts = describe_code(link, epsilon, copies, coded.code.bits, decoded.trusted)
            point = compared_point(
                test, quantiser.decode(decoded.soft), None, by_formula(link, copies), price, decoded.trusted
            )
            rows.append(replace(point, digital=facts, usable_bits=link.usable_bits(epsilon, copies)))
        methods[f"pca{suffix}"] = ComparedMethod(label=f"PCA and the same code{words}", points=rows)
    return methods
