"""Circuits that show a device's errors as a model will meet them."""

from collections.abc import Sequence

import numpy as np
from qiskit.circuit import ParameterVector

from rholink.hardware.device import Batch, Template
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.shots.grouping import measurement_of
from rholink.quantum.backend import Request

# In radians. Probes near the model's own angles predict it best, and far ones cover where training may lead.
_SPREADS = (0.2, 0.6, 2.0)


def probe_batches(
    requests: Sequence[Request], patch: Patch, probes: int, shots: int, seed: int
) -> list[Batch]:
    """The requests' circuits as they lie on the patch, with every angle of a random row moved at random."""
    generator, batches = np.random.default_rng(seed), []
    for request, share in zip(requests, np.array_split(np.arange(probes), len(requests)), strict=True):
        template = measurement_of(request.experiment).template
        rows = request.experiment.angles(request.inputs, request.weights).detach().double().numpy()
        if count := len(share[:: len(template.bases)]):
            probe = _with_phases(patch.place(template))
            own = dict(zip(template.circuit.parameters, generator.choice(rows, count).T, strict=True))
            angles = np.array([own.get(each, np.zeros(count)) for each in probe.circuit.parameters])
            moves = generator.normal(size=(len(angles), count)) * np.resize(_SPREADS, count)
            batches.append(Batch(probe, (angles.reshape(moves.shape) + moves).T, np.full(count, shots)))
    return batches


def _with_phases(placed: Template) -> Template:
    """An RZ before each pulse costs no time. Without them, real amplitudes would hide phase errors."""
    circuit = placed.circuit.copy_empty_like()
    phases = iter(ParameterVector("probe_phase", placed.circuit.count_ops().get("sx", 0)))
    for step in placed.circuit.data:
        if step.name == "sx":
            circuit.rz(next(phases), step.qubits[0])
        circuit._append(step)
    return Template(circuit, placed.measured, placed.bases)
