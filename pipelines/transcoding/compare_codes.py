"""The digital methods of a comparison, each with and without Bell pairs: our link, its limit, and PCA."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rholink.pipelines.data.images import Images
from rholink.pipelines.settings import EvaluationSettings
from rholink.quantum.states.outcomes import as_generator
from rholink.quantum.states.symbols import SymbolLink

from .coded_link import CodedLink
from .findings import compared_point, describe_model
from .link import Transcoder
from .pca import PcaQuantiser
from .results import CodeFacts, ComparedMethod, ComparedPoint, Price

PCA_BITS = 1024
_LINKS = {False: ("", ""), True: ("-entangled", ", on Bell pairs")}
_IMAGES_AT_ONCE = 256
Points = Sequence[tuple[float, int | None]]


def score_digital(model: Transcoder, test: Images, points: Points) -> dict[str, ComparedMethod]:
    """The link itself, and its networks with as many faultless bits as the best code could carry."""
    with torch.no_grad():
        batches = torch.from_numpy(test.pixels).split(_IMAGES_AT_ONCE)
        bits = [model.network.sender(each, each.new_zeros(len(each))) for each in batches]
    methods = {}
    for entangled, (suffix, words) in _LINKS.items():
        sent, ideal = [], []
        for epsilon, copies in points:
            settings = EvaluationSettings(use="input", epsilon=epsilon, copies=copies, entangled=entangled)
            evaluation = model.evaluation(test, settings)
            got = model.transmit(test, epsilon, copies=copies, entangled=entangled, seed=model.seed)
            price, limit = (
                evaluation.closed_form_price,
                model.symbol_link(entangled=entangled).usable_bits(epsilon, copies or 1),
            )
            point = compared_point(test, got.squares, got.labels, got.outcomes.origin, price)
            sent.append(replace(point, digital=evaluation.code_facts(got), usable_bits=limit))
            ideal.append(replace(_at_limit(model, test, bits, int(limit), price), usable_bits=limit))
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
            capacity = link.channel.capacity(epsilon, entangled=entangled)
            price = Price(
                epsilon=epsilon,
                copies=copies,
                capacity_bits=capacity and copies * capacity,
                entangled=entangled,
            )
            facts = CodeFacts(
                carried_bits=coded.code.bits,
                untrusted=int((~decoded.trusted).sum()),
                pairs=copies * link.pairs or None,
                information_bits=copies * link.information(epsilon),
            )
            point = compared_point(
                test, quantiser.decode(decoded.soft), None, "outcomes drawn from the channel's formula", price
            )
            rows.append(replace(point, digital=facts, usable_bits=link.usable_bits(epsilon, copies)))
        methods[f"pca{suffix}"] = ComparedMethod(label=f"PCA and the same code{words}", points=rows)
    return methods


@torch.no_grad()
def _at_limit(
    model: Transcoder, test: Images, bits: Sequence[torch.Tensor], count: int, price: Price
) -> ComparedPoint:
    heads = (model.network.receiver(each[:, :count], each.new_zeros(len(each))) for each in bits)
    pictures, logits = (
        None if each[0] is None else torch.cat(each).numpy() for each in zip(*heads, strict=True)
    )
    labels = None if logits is None else np.array(model.classes)[logits.argmax(axis=1)]
    origin = f"the first {min(count, model.architecture.bits):,} bits without error"
    return compared_point(test, pictures, labels, origin, price)
