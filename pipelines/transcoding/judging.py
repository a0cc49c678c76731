"""Scores what arrived of many images, part by part, so that all their pictures are never in memory."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.images import Images
from rholink.pipelines.scores import Scores

from .findings import shown_places, strip
from .results import CodeFacts, Received
from .scores import mean_scores, score_images
from .sending import Reception


class Columns(dict[str, NDArray]):
    """Arrays that are filled part by part. Kept as many small arrays, they would fragment the memory."""

    def __init__(self, rows: int) -> None:
        self.rows, self.filled = rows, 0

    def extend(self, count: int, parts: Mapping[str, NDArray | None]) -> None:
        for key, part in parts.items():
            if part is not None:
                if key not in self:
                    self[key] = np.empty(self.rows, part.dtype)
                self[key][self.filled : self.filled + count] = part
        self.filled += count


def judge(
    images: Images,
    receptions: Iterable[Reception],
    code_facts: Callable[[Reception], CodeFacts | None],
    scored: NDArray[np.bool_] | None = None,
) -> Received:
    """`receptions` cover the images in order. Only those images that are `scored` count in the means."""
    places, start, untrusted = shown_places(images), 0, 0
    by_image, shown = Columns(len(images)), {}
    for reception in receptions:
        sent = images if reception.sent is None else reception.sent
        by_image.extend(len(sent), score_images(sent, reception.squares, reception.labels).by_case)
        doubtful = None if reception.trusted is None else ~reception.trusted
        for place in places[(start <= places) & (places < start + len(sent))]:
            arrived = reception.squares, reception.labels, doubtful
            shown[place] = [None if each is None else each[place - start].copy() for each in arrived]
        start, untrusted = start + len(sent), untrusted + (0 if doubtful is None else int(doubtful.sum()))
    counted = np.ones(len(images), bool) if scored is None else scored
    scores = Scores({key: each[counted] for key, each in by_image.items() if counted.any()})
    columns = zip(*(shown[place] for place in places), strict=True)
    facts = code_facts(reception)
    return Received(
        origin=reception.outcomes.origin,
        **mean_scores(scores),
        received=strip(
            images.take(places), *(None if each[0] is None else np.array(each) for each in columns)
        ),
        digital=replace(facts, untrusted=untrusted) if facts else None,
    )
