"""All that decides a trained QNN, apart from the data."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rholink.quantum.errors import check_count

from .settings import PAPER_ARCHITECTURE, PAPER_RECIPE, QNNArchitecture, QNNRecipe

if TYPE_CHECKING:
    from .noise import TrainingNoise


@dataclass(frozen=True)
class Candidate:
    architecture: QNNArchitecture = field(default_factory=QNNArchitecture)
    recipe: QNNRecipe = field(default_factory=QNNRecipe)
    seed: int = 0
    noise: "TrainingNoise | None" = None

    def __post_init__(self) -> None:
        check_count("The seed", self.seed, 2**63 - 2, smallest=0)


PAPER_CANDIDATE = Candidate(PAPER_ARCHITECTURE, PAPER_RECIPE)
