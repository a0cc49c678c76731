"""Three qubits with known errors, simulated by Aer with none of rholink's noise code."""

import functools
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from qiskit import QuantumCircuit, qasm2
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator, noise
from scipy.linalg import expm

from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noise.fitted.file import fitted_device_text
from rholink.pipelines import calibrate
from rholink.pipelines.calibration.results import Calibration

QUBITS, COUPLERS, SHOTS = (0, 1, 2), ((0, 1), (1, 2)), 4000
# The usual size of each rotation, in radians. A real gate errs along few axes, and so do these.
_ROTATIONS = {"sx": {"X": 0.015, "Z": 0.01}, "cx": {"ZX": 0.06, "IX": 0.03, "ZI": 0.05, "ZZ": 0.03}}
_FLIPS, _DECAY = {"sx": 2e-4, "cx": 8e-4}, {"sx": 4e-4, "cx": 4e-3}
_DELAY_TICKS = 1600
_SIGNS = 1 - 2 * (np.arange(8)[:, None] >> np.array(QUBITS) & 1)


class SyntheticDevice:
    """Qubits 0 to 2 of ibm_algiers, with other errors than its calibration's.

    Attributes:
        rates: By the source and term that a fit gives them. All others are 0.
        idles: Whether qubits decay, are detuned and couple while they wait, and circuits have delays.
    """

    def __init__(self, seed: int, *, idles: bool = False) -> None:
        self.idles, self.rates = idles, dict[tuple[str, str], float]()
        self._random = random = np.random.default_rng(seed)
        self._gates = [*(("sx", (qubit,)) for qubit in QUBITS), *(("cx", pair) for pair in COUPLERS)]
        for name, on in self._gates:
            terms = {f"rotation {axis}": random.normal(0, size) for axis, size in _ROTATIONS[name].items()}
            terms |= {f"flip {each}": _FLIPS[name] * random.lognormal(0, 1) for each in _strings(len(on))}
            terms |= {each: _DECAY[name] * random.lognormal(0, 0.5) for each in _decays(len(on))}
            self._add(name, on, terms)
        for qubit in QUBITS:
            misread = {"excitation": random.uniform(0.002, 0.015), "decay": random.uniform(0.01, 0.05)}
            self._add("measure", (qubit,), misread)
            if idles:
                waits = {"rotation Z": random.normal(0, 0.15), "decay": 1 / random.uniform(50, 200)}
                self._add("wait", (qubit,), waits | {"flip Z": 0.5 / random.uniform(50, 200)})
        for pair in COUPLERS * idles:
            self._add("zz", pair, {"phase 11": random.uniform(0.1, 0.4)})

    def drift(self, share: float) -> None:
        """Moves each coherent error of a gate by about this share of its usual size."""
        for name, on in self._gates:
            for axis, size in _ROTATIONS[name].items():
                self.rates[_source(name, on), f"rotation {axis}"] += self._random.normal(0, share * size)

    def job(self, circuits: int, number: int = 0) -> list[dict]:
        """Lines of a results file for new random circuits. `true` has their values without shot noise."""
        written, simulated = zip(*(self._circuit() for _ in range(circuits)), strict=True)
        aer = AerSimulator(method="density_matrix", noise_model=self._gate_errors(), max_parallel_threads=1)
        result, lines = aer.run(list(simulated), shots=1).result(), []
        confusion = functools.reduce(np.kron, map(self._confusion, reversed(QUBITS)))
        for index, circuit in enumerate(written):
            chances = confusion @ result.data(index)["probabilities"]
            counts = self._random.multinomial(SHOTS, chances / chances.sum())
            true = {f"Z{qubit}": chances @ _SIGNS[:, qubit] for qubit in QUBITS}
            true |= {f"Z{a} Z{b}": chances @ (_SIGNS[:, a] * _SIGNS[:, b]) for a, b in COUPLERS}
            tally = {f"{outcome:03b}": int(count) for outcome, count in enumerate(counts)}
            fields = {"qasm": qasm2.dumps(circuit), "qubits": QUBITS, "counts": tally}
            lines.append(fields | {"job": number, "simulated": True, "true": true})
        return lines

    def _circuit(self) -> tuple[QuantumCircuit, QuantumCircuit]:
        """As the device gets it, and with what befalls waiting qubits written out."""
        random, target = self._random, fake_target("fake_algiers")
        written, simulated = QuantumCircuit(3), QuantumCircuit(3)

        def turn_each_qubit() -> None:
            for qubit, _ in itertools.product(QUBITS, range(2)):
                angle = random.uniform(-np.pi, np.pi)
                for circuit in (written, simulated):
                    circuit.rz(angle, qubit)
                    circuit.sx(qubit)
            written.barrier()

        turn_each_qubit()
        for _ in range(random.integers(1, 7)):
            pair = COUPLERS[random.integers(2)]
            for circuit in (written, simulated):
                circuit.cx(*pair)
            written.barrier()
            if self.idles:
                self._wait(simulated, sorted(set(QUBITS) - set(pair)), 1e6 * target["cx"][pair].duration)
                for _ in range(delays := random.integers(1, 4)):
                    written.delay(_DELAY_TICKS)
                self._wait(simulated, QUBITS, 1e6 * delays * _DELAY_TICKS * target.dt)
            turn_each_qubit()
        simulated.save_probabilities()
        return written, simulated

    def _wait(self, circuit: QuantumCircuit, qubits: Sequence[int], microseconds: float) -> None:
        for qubit in qubits:
            turn, flip, decay = (self.rates[f"wait {qubit}", t] for t in ("rotation Z", "flip Z", "decay"))
            circuit.rz(turn * microseconds, qubit)
            t2 = 1 / (decay / 2 + 2 * flip)
            circuit.append(noise.thermal_relaxation_error(1 / decay, t2, microseconds), [qubit])
        for pair in COUPLERS:
            if set(pair) <= set(qubits):
                circuit.cp(-self.rates[_source("zz", pair), "phase 11"] * microseconds, *pair)

    def _gate_errors(self) -> noise.NoiseModel:
        model = noise.NoiseModel(basis_gates=["rz", "sx", "cx", "cp"])
        for name, on in self._gates:
            own = {term: rate for (source, term), rate in self.rates.items() if source == _source(name, on)}
            # The fit's letters follow the gate's qubits, and Qiskit's run the other way.
            axes = SparsePauliOp.from_list([(a[::-1], own[f"rotation {a}"]) for a in _ROTATIONS[name]])
            flips = [(each[::-1], own[f"flip {each}"]) for each in _strings(len(on))]
            decays = [noise.amplitude_damping_error(own[each]) for each in _decays(len(on))]
            error = (
                noise.coherent_unitary_error(expm(-0.5j * axes.to_matrix()))
                .compose(noise.pauli_error([*flips, ("I" * len(on), 1 - sum(p for _, p in flips))]))
                .compose(functools.reduce(noise.QuantumError.expand, decays))
            )
            model.add_quantum_error(noise.QuantumError(error.to_quantumchannel()), name, on)
        return model

    def _confusion(self, qubit: int) -> np.ndarray:
        up, down = (self.rates[f"measure {qubit}", term] for term in ("excitation", "decay"))
        return expm(np.array([[-up, down], [up, -down]]))

    def _add(self, kind: str, qubits: Sequence[int], terms: dict[str, float]) -> None:
        self.rates |= {(_source(kind, qubits), term): rate for term, rate in terms.items()}


def fit_to(lines: list[dict], unseen: list[dict]) -> tuple[Calibration, pd.DataFrame]:
    """Through results files. The table has the predictions, and whether their 95% intervals hold."""
    with TemporaryDirectory() as folder:
        for name, each in (("fitted", lines), ("unseen", unseen)):
            Path(folder, name).write_text("\n".join(map(json.dumps, each)))
        result = calibrate(Path(folder, "fitted"), "ibm_algiers", test=Path(folder, "unseen"))
    table = result.predictions
    true = [unseen[row.line - 1]["true"][row.observable] for row in table.itertuples()]
    with_shots = np.hypot(table["fit_error"], table["shot_noise"])
    return result, table.assign(
        true=true,
        holds_true=(table["fit"] - true).abs() <= 1.96 * table["fit_error"],
        holds_measured=(table["fit"] - table["measured"]).abs() <= 1.96 * with_shots,
    )


def rates_beside_truth(result: Calibration, device: SyntheticDevice) -> pd.DataFrame:
    """A row for each error that the device has."""
    found = json.loads(fitted_device_text(result.noise))["errors"]
    rows = [(source, term, true, *found[source][term]) for (source, term), true in device.rates.items()]
    table = pd.DataFrame(rows, columns=["source", "term", "true", "fit", "error"])
    return table.assign(misses_by=(table["fit"] - table["true"]).abs() / table["error"])


def _source(kind: str, qubits: Sequence[int]) -> str:
    return f"{kind} {','.join(map(str, qubits))}"


def _strings(width: int) -> list[str]:
    return ["".join(each) for each in itertools.product("IXYZ", repeat=width)][1:]


def _decays(width: int) -> list[str]:
    return ["decay"] if width == 1 else ["decay first", "decay second"]
