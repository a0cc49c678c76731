"""A digital transcoder on some images, as circuits to run and as scores."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from rholink.pipelines.evaluation import Evaluation
from rholink.pipelines.records import Json
from rholink.quantum.backend import Backend, Result
from rholink.quantum.states.outcomes import draw_frequencies, standard_errors

from .coded_link import SymbolCircuits, check_single_shots, source_of
from .evaluation import TranscoderEvaluation
from .sending import Reception


class CodedEvaluation(TranscoderEvaluation):
    """All images share a few circuits, so the one outcome has a row for each circuit, and not for each image.

    Its values are the frequencies of that circuit's shots, which scoring deals out to the symbols.
    """

    mitigable = False

    def check_backend(self, backend: Backend) -> None:
        check_single_shots(backend)

    def outcomes(self, results: Sequence[Result]) -> list[Result]:
        results = [result.raw or result for result in results]
        values = torch.cat([result.values for result in results])
        errors = [result.errors for result in results if result.errors is not None]
        origin = source_of(results) if errors else results[0].origin
        return [Result(values, origin, torch.cat(errors).nan_to_num(0) if errors else None)]

    def owners(self) -> list[list[Json]]:
        """A circuit belongs to the symbol that it prepares, with any error drawn for the channel."""
        bits = ((request.inputs > 0).numpy() for request in self.requests)
        prepared = (each @ (1 << np.arange(each.shape[1])) for each in bits)
        return [
            [{"circuit": number, "symbol": symbol} for symbol in symbols.tolist()]
            for number, symbols in enumerate(prepared, 1)
        ]

    def expected(self, engine: Backend | None = None) -> list[Result]:
        return Evaluation.expected(self, engine)

    def simulated(self, engine: Backend | None = None) -> None:
        """Scoring draws the shots of exact probabilities itself."""

    def mixed(self) -> list[Tensor]:
        exact = self.expected()[0].values
        return [torch.full_like(exact, 1 / exact.shape[1])]

    def shared_outputs(self) -> None:
        return None

    def depolarized(self, epsilons: Sequence[float], generator: np.random.Generator) -> list[Result]:
        shots = self._symbols.transmission.dealer.shots
        values = draw_frequencies(
            self.expected()[0].values.lerp(self.mixed()[0], epsilons[0]), shots, generator
        )
        return [Result(values, "depolarizing theory", standard_errors(values * (1 - values), shots))]

    @property
    def _symbols(self) -> SymbolCircuits:
        return cast(SymbolCircuits, self.circuits)

    def _received(self, outcome: Result) -> Reception:
        parts = outcome.values.split([len(request.inputs) for request in self.requests])
        results = [Result(part, outcome.origin, outcome.errors) for part in parts]
        return super()._received(self._symbols.outcomes(results))
