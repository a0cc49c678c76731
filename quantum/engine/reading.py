"""What is read from a circuit: sums of products of one-qubit operators, probabilities, or amplitudes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from rholink.quantum.experiment import Experiment, original_qubits
from rholink.quantum.lower import Step
from rholink.quantum.memory import require

# A term for each outcome, and the tables that are made from it.
_BYTES_PER_OUTCOME = 400
# Up to here, the first outcome may be found by listing them all.
MOST_LISTED_OUTCOMES = 2**22


@dataclass(frozen=True)
class Reading:
    """Term t adds `coefficients[t]` × ⟨the product of its letters' effects⟩ to output `owners[t]`.

    Attributes:
        effects: `(qubits, 4, 4)`. Row l is the operator that stands for letter l (I, X, Y, Z) on a qubit,
            as a sum of those four. An ideal measurement has the identity matrix.
        letters: `(terms, qubits)`.
        probabilities: Whether the outputs are the outcomes of Z's effect on all qubits, with no terms.
        state: Whether the outputs are the real and the imaginary part of each amplitude, with no terms.
    """

    qubits: tuple[int, ...]
    effects: np.ndarray
    letters: np.ndarray
    owners: np.ndarray
    coefficients: np.ndarray
    outputs: int
    probabilities: bool
    state: bool = False

    def coherent_qubits(self) -> set[int]:
        """Those that are read in X or Y."""
        off_diagonal = ((self.letters == 1) | (self.letters == 2)).any(axis=0)
        return set(compress(self.qubits, off_diagonal))

    def needed_qubits(self, steps: Sequence[Step]) -> Iterable[int]:
        """Where the light cone starts. A gate on any qubit can change the phase of a state."""
        return {*self.qubits, *(q for step in steps for q in step.qubits)} if self.state else self.qubits

    def as_terms(self) -> "Reading":
        """The same with a term for each outcome, whose letters 1 and 2 stand for reading 0 and 1."""
        if not self.probabilities:
            return self
        width = len(self.qubits)
        what = f"Reading the probabilities of {width} noisy qubits"
        require(_BYTES_PER_OUTCOME * self.outputs, what, "measure fewer, or use observables")
        owners = np.arange(self.outputs)
        letters = np.stack([1 + (owners >> place & 1).astype(np.int8) for place in range(width)], axis=1)
        effects = self.effects.copy()
        effects[:, 1:3] = self.outcome_effects()
        return Reading(self.qubits, effects, letters, owners, np.ones(self.outputs), self.outputs, False)

    def outcome_effects(self) -> np.ndarray:
        """`(qubits, 2, 4)`, the effects of reading 0 and 1."""
        return np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]]) @ self.effects

    def of_mixed_state(self) -> np.ndarray:
        """The outputs in the state I/2ⁿ."""
        if self.probabilities:
            return reduce(np.kron, self.outcome_effects()[::-1, :, 0])
        products = self.effects[np.arange(len(self.qubits)), self.letters, 0].prod(axis=1)
        return np.bincount(self.owners, self.coefficients * products, self.outputs)

    def in_paulis(self, most_terms: int) -> "Reading | None":
        """The same terms multiplied out, for an ideal measurement; None if that adds too many."""
        letters, owners, coefficients = self.letters, self.owners, self.coefficients
        for place, effects in enumerate(self.effects):
            weights = effects[letters[:, place]]
            # A term that noise wipes out stays, with weight zero, so that some term always remains.
            wiped_out = ~weights.any(axis=1, keepdims=True) & (np.arange(4) == 0)
            terms, paulis = np.nonzero((weights != 0) | wiped_out)
            if len(terms) > len(self.letters) + most_terms:
                return None
            letters, owners = letters[terms], owners[terms]
            letters[:, place], coefficients = paulis, coefficients[terms] * weights[terms, paulis]
        ideal = _ideal(len(self.qubits))
        return replace(self, effects=ideal, letters=letters, owners=owners, coefficients=coefficients)


def reading_of(experiment: Experiment, qubits: Sequence[int] | None = None) -> Reading:
    """An experiment's ideal reading, on the given qubits or else on those that it needs."""
    if experiment.state:
        return state_reading(original_qubits(experiment.circuit))
    operators = experiment.observables or ()
    nothing = np.zeros((0, experiment.circuit.num_qubits), dtype=bool)
    x = np.vstack([nothing, *(operator.paulis.x for operator in operators)])
    z = np.vstack([nothing, *(operator.paulis.z for operator in operators)])
    read = list(qubits or experiment.measured or np.flatnonzero((x | z).any(axis=0)).tolist())
    return Reading(
        qubits=tuple(read),
        effects=_ideal(len(read)),
        letters=x[:, read].astype(np.int8) ^ 3 * z[:, read].astype(np.int8),
        owners=np.repeat(np.arange(len(operators)), [operator.size for operator in operators] or 0),
        coefficients=np.concatenate([[], *(operator.coeffs.real for operator in operators)]),
        outputs=experiment.outputs,
        probabilities=experiment.measured is not None,
    )


def state_reading(qubits: Sequence[int]) -> Reading:
    """The amplitudes of these qubits, of which the first is the lowest bit. Any others must end in |0⟩."""
    width, none = len(qubits), np.zeros(0, np.int64)
    letters = np.zeros((0, width), np.int8)
    return Reading(tuple(qubits), _ideal(width), letters, none, none, 2 << width, False, state=True)


def _ideal(qubits: int) -> np.ndarray:
    return np.tile(np.eye(4), (qubits, 1, 1))
