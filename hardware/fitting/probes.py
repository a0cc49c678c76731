"""Circuits that show a device's errors as a model will meet them."""

from collections.abc import Sequence

import numpy as np

from rholink.hardware.device import Batch
from rholink.hardware.shots.grouping import measurement_of
from rholink.quantum.backend import Request

# In radians. Probes near the model's own angles predict it best, and far ones cover where training may lead.
_SPREADS = (0.2, 0.6, 2.0)


def probe_batches(requests: Sequence[Request], probes: int, shots: int, seed: int) -> list[Batch]:
    """The requests' circuits, with every angle of a random row moved at random."""
    generator, batches = np.random.default_rng(seed), []
    for request, share in zip(requests, np.array_split(np.arange(probes), len(requests)), strict=True):
        template = measurement_of(request.experiment).template
        rows = request.experiment.angles(request.inputs, request.weights).detach().double().numpy()
        if count := len(share[:: len(template.bases)]):
            moves = generator.normal(size=(count, rows.shape[1])) * np.resize(_SPREADS, count)[:, None]
            batches.append(Batch(template, generator.choice(rows, count) + moves, np.full(count, shots)))
    return batches
