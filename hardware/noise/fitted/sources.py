"""The sources of error on a device, each a Lindblad generator with a rate for each of its terms.

A term's letters follow the source's qubits: `rotation ZX` on a gate of qubits 2 and 3 turns about Z₂X₃.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
from qiskit.quantum_info import PTM, Pauli, SuperOp
from threadpoolctl import ThreadpoolController

from rholink.hardware.device import Array

WAIT, COUPLING, DRIVEN_COUPLING, CROSSTALK, READOUT = "wait", "zz", "driven-zz", "crosstalk", "measure"
_LOWER, _ONE = np.array([[0, 1], [0, 0]]), np.diag([0, 1])


class ErrorSource(NamedTuple):
    """A gate on its qubits, or one of the kinds below. Times are in µs.

    - `wait`: a qubit that no gate acts on. Its rates are per µs.
    - `zz`: two neighbours that both wait. The rate is the phase that |11⟩ gains per µs.
    - `driven-zz`: the same, while each is in a two-qubit gate with another qubit.
    - `crosstalk`: a gate on the first two qubits, while the last waits beside the second. Its terms act
      on the last two.
    - `measure`: bit flips just before a qubit is read.
    """

    kind: str
    qubits: tuple[int, ...]

    @property
    def acts_on(self) -> tuple[int, ...]:
        return self.qubits[-2:]

    @property
    def is_gate(self) -> bool:
        return self.kind not in (WAIT, COUPLING, DRIVEN_COUPLING, CROSSTALK, READOUT)

    def __str__(self) -> str:
        return f"{self.kind} {','.join(map(str, self.qubits))}"


def is_coherent(term: str) -> bool:
    """Coherent rates are angles in radians, of either sign. All others are positive."""
    return term.startswith(("rotation", "phase"))


def generators(source: ErrorSource) -> dict[str, Array]:
    """The Pauli transfer matrix of each term's generator. Those of a source with a duration commute."""
    return _generators(source.kind, len(source.acts_on))


def channel(source: ErrorSource, rates: Array, exposure: float) -> Array:
    """The Pauli transfer matrix of a source with these rates, in the order of its `generators`."""
    # Waking SciPy's threads can take a hundred times as long as so small a matrix.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return scipy.linalg.expm(exposure * np.tensordot(rates, list(generators(source).values()), 1))


_thread_pools = functools.cache(ThreadpoolController)


@functools.cache
def _generators(kind: str, width: int) -> dict[str, Array]:
    if kind == WAIT:
        return {"rotation Z": _turn(_pauli("Z") / 2), "flip Z": _jump(_pauli("Z")), "decay": _jump(_LOWER)}
    if kind in (COUPLING, DRIVEN_COUPLING):
        return {"phase 11": _turn(np.kron(_ONE, _ONE))}
    if kind == CROSSTALK:
        return {"rotation IZ": _turn(_pauli("IZ") / 2), "phase 11": _turn(np.kron(_ONE, _ONE))}
    if kind == READOUT:
        return {"excitation": _jump(_LOWER.T), "decay": _jump(_LOWER)}
    strings = ["".join(letters) for letters in itertools.product("IXYZ", repeat=width)][1:]
    lowerings = {"decay": _LOWER}
    if width == 2:
        lowerings = {"decay first": np.kron(np.eye(2), _LOWER), "decay second": np.kron(_LOWER, np.eye(2))}
    return (
        {f"rotation {string}": _turn(_pauli(string) / 2) for string in strings}
        | {f"flip {string}": _jump(_pauli(string)) for string in strings}
        | {term: _jump(operator) for term, operator in lowerings.items()}
    )


def _pauli(letters: str) -> np.ndarray:
    return Pauli(letters[::-1]).to_matrix()


def _turn(hamiltonian: np.ndarray) -> Array:
    """ρ → −i[H, ρ]."""
    identity = np.eye(len(hamiltonian))
    return _in_paulis(-1j * (np.kron(identity, hamiltonian) - np.kron(hamiltonian.T, identity)))


def _jump(operator: np.ndarray) -> Array:
    """ρ → LρL† − {L†L, ρ}/2."""
    identity, loss = np.eye(len(operator)), operator.conj().T @ operator / 2
    return _in_paulis(
        np.kron(operator.conj(), operator) - np.kron(identity, loss) - np.kron(loss.T, identity)
    )


def _in_paulis(superoperator: np.ndarray) -> Array:
    return PTM(SuperOp(superoperator)).data.real
