"""A local stand-in for a device. Parts of the chip are simulated one by one, so there is no crosstalk."""

import json
from collections.abc import Iterator

import numpy as np
from qiskit.transpiler import Target

from rholink.hardware.aer.device import AerDevice
from rholink.hardware.device import Batch, Template
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noise.fitted.file import read_fitted_device
from rholink.hardware.noise.gate_errors import CalibratedErrors
from rholink.hardware.noise.models import DeviceNoise, FittedNoise, NoisyCircuit
from rholink.hardware.noise.names import fake_device_folders

from .account import AS_FITTED
from .job import Job
from .orders import MAX_SHOTS, Chip, Lot, Order
from .payload import Bits, Pub
from .service import Bill, Remote


class _RoutedNoise(DeviceNoise):
    def apply(self, template: Template) -> NoisyCircuit:
        return self.apply_routed(template)


class Rehearsal:
    """Takes a fake device's name, or the path of a fitted device. That has only the qubits of its `patch`."""

    def __init__(self, device: str, seed: int) -> None:
        self._fitted = None if device in fake_device_folders() else read_fitted_device(device)
        self.name = self._fitted.patch.device + AS_FITTED if self._fitted else device
        self.patch = self._fitted.patch if self._fitted else None
        self._seed = seed
        self._results: dict[str, list[Bits]] = {}

    def chip(self, name: str | None, qubits: int | None = None) -> Chip:
        if self._fitted:
            return Chip(self.name, self._fitted.patch.target, self._fitted.calibrated, MAX_SHOTS, 0.0)
        folder = fake_device_folders()[self.name]
        chip, calibration = (
            json.loads(next(folder.glob(f"{n}_*.json")).read_bytes()) for n in ("conf", "props")
        )
        return Chip(
            self.name,
            fake_target(self.name),
            calibration["last_update_date"],
            chip.get("max_shots", MAX_SHOTS),
            chip.get("default_rep_delay", 0) * 1e-6,
        )

    def past_calibration(self, job: Job) -> Target:
        return self.chip(self.name).target

    def report_pause(self, name: str) -> None:
        """A fake device never pauses."""

    def quota_seconds(self, jobs: list[Job]) -> float | None:
        return None

    def submit(self, job: Job, order: Order, pubs: list[Pub], *, decoupling: bool) -> str:
        # Seeded by the job's place in the ledger, so that copies of a backend draw different shots.
        generator = np.random.default_rng([self._seed, job.number])
        seed = self._seed if job.number == 1 else int(generator.integers(2**31))
        aer = AerDevice(FittedNoise(self._fitted) if self._fitted else _RoutedNoise(self.name), seed=seed)
        results = [_simulate(lot, job.chunk, aer, generator) for lot in order.lots]
        errors = self._fitted or CalibratedErrors(order.chip.target)
        confusions = [errors.confusion(qubit) for qubit in job.read_qubits]
        for prepared in (0, 1):
            chances = [0.0 if each is None else each[prepared, 1 - prepared] for each in confusions]
            flips = generator.random((job.readout_repeats, job.chunk, len(chances))) < chances
            results.append(flips ^ bool(prepared))
        self._results[job.tag] = results
        return _job_id(job)

    def find(self, job: Job) -> list[Remote]:
        return [Remote(_job_id(job), "done")] if job.tag in self._results else []

    await_arrival = find

    def queue_length(self, job: Job) -> int:
        return 0

    def cancel(self, job: Job, job_id: str) -> None:
        """A rehearsed job has always ended."""

    def results(self, job: Job) -> Iterator[Bits]:
        return iter(self._results.pop(job.tag))

    def bill(self, job: Job, job_id: str) -> Bill:
        return Bill(settled=True)


def _simulate(lot: Lot, chunk: int, aer: AerDevice, generator: np.random.Generator) -> Bits:
    parts = []
    for part, slots in enumerate(lot.slots()):
        rows, repeats = np.unique(slots, return_counts=True)
        template = lot.packing.routed(part, (lot.request.basis,))
        batch = Batch(template, lot.rows[rows][:, lot.packing.columns], repeats * chunk)
        shots = [
            each.bits[generator.permutation(np.arange(len(each.bits)).repeat(each.counts))]
            for each in aer.sample([batch])
        ]
        parts.append(np.concatenate(shots).astype(bool).reshape(lot.repeats, chunk, -1))
    return np.concatenate(parts, axis=2)


def _job_id(job: Job) -> str:
    return f"simulated-{job.tag[-8:]}"
