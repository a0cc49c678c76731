"""A trellis as torch operations."""

import numpy as np
import torch
from torch import Tensor

from rholink.quantum.engine.compile.events import EFFECTS, NO_FACTOR
from rholink.quantum.engine.compile.fuse import Fused
from rholink.quantum.engine.compile.sections import CODE_BITS, PADDING
from rholink.quantum.engine.compile.trellis import TrellisPlan

from .runner import not_below_zero

# From the weights of the four cases to the weights of the codes.
_CODES = np.kron(np.eye(4, 5), [1, -1])[:, : PADDING + 1]


class TrellisSteps:
    """Carries all the vectors that reach a site together, as `(rows, branches, states)`."""

    def __init__(self, fused: Fused, plan: TrellisPlan, dtype: torch.dtype, device: torch.device) -> None:
        def index(array: np.ndarray) -> Tensor:
            return torch.tensor(array.ravel(), dtype=torch.int64, device=device)

        def numbers(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=dtype, device=device)

        distinct = {id(table): table for table in plan.tables}
        tables = {
            key: (index(table.T >> CODE_BITS), index(table.T % (1 << CODE_BITS)), table.T.shape)
            for key, table in distinct.items()
        }
        self._tables, self._factors = [tables[id(table)] for table in plan.tables], plan.factors
        effects, self._codes = EFFECTS @ _CODES, numbers(_CODES)
        self._sides = [
            [
                (leg.moves, index(leg.parents), numbers(effects[leg.effects]))
                for leg in side
                if len(leg.parents)
            ]
            for side in (plan.route.from_left, plan.route.from_right)
        ]
        meetings = [(place, at) for place, at in enumerate(plan.route.meetings) if len(at.left)]
        self._meetings = [
            (place, at.move, numbers(effects[at.effects]), index(at.left), index(at.right))
            for place, at in meetings
        ]
        self._owners = index(np.concatenate([at.outputs for _, at in meetings]))
        self._coefficients = numbers(np.concatenate([at.coefficients for _, at in meetings]))
        self._last, self._outputs = len(plan.route.meetings) - 1, fused.outputs
        self._probabilities = fused.probabilities
        stored = plan.route.total([3 * table.size for table in plan.tables]) + 20 * len(fused.axes)
        self.row_bytes = int(stored) * dtype.itemsize

    def __call__(self, angles: Tensor) -> Tensor:
        cos, sin = angles.cos()[:, :, None], angles.sin()[:, :, None]
        turns = (self._codes[0] + cos * self._codes[1] + sin * self._codes[3])[:, None].unbind(2)
        # The empty sum ties outputs that are constant to autograd too.
        one = (1 + angles[:, :0].sum(1))[:, None, None]
        left, right = (self._sweep(side, one, turns) for side in self._sides)
        terms = [
            self._move(move, effects, left[place].index_select(1, mine))
            .mul(right[self._last - place].index_select(1, theirs))
            .sum(2)
            for place, move, effects, mine, theirs in self._meetings
        ]
        outputs = angles.new_zeros(len(angles), self._outputs)
        outputs = outputs.index_add(1, self._owners, torch.cat(terms, dim=1) * self._coefficients)
        return not_below_zero(outputs) if self._probabilities else outputs

    def _sweep(
        self, side: list[tuple[range, Tensor, Tensor]], vectors: Tensor, turns: tuple[Tensor, ...]
    ) -> list[Tensor]:
        reached = []
        for moves, parents, effects in side:
            vectors = vectors.index_select(1, parents)
            for move in moves:
                fixed = effects if move == moves.start else self._codes[0]
                factor = self._factors[move]
                vectors = self._move(move, fixed if factor == NO_FACTOR else turns[factor], vectors)
            reached.append(vectors)
        return reached

    def _move(self, move: int, weights: Tensor, vectors: Tensor) -> Tensor:
        sources, codes, shape = self._tables[move]
        terms = vectors.index_select(2, sources) * weights.index_select(-1, codes)
        return terms.view(*terms.shape[:2], *shape).sum(2)
