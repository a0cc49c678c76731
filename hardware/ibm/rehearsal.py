"""A local stand-in for a device. Parts of the chip are simulated one by one, so there is no crosstalk."""

import json
import math
from collections.abc import Iterator

import numpy as np

from rholink.hardware.aer import AerDevice
from rholink.hardware.device import Batch, Template
from rholink.hardware.fake_devices import fake_target
from rholink.hardware.noise import DeviceNoise, NoisyCircuit
from rholink.hardware.noise_names import fake_device_folders

from .ledger import Job
from .orders import Chip, Lot, Order
from .payload import Bits, Pub
from .service import Remote


class _RoutedNoise(DeviceNoise):
    def apply(self, template: Template) -> NoisyCircuit:
        return self.apply_routed(template)


class Rehearsal:
    def __init__(self, name: str, seed: int) -> None:
        self._name = name
        self._aer = AerDevice(_RoutedNoise(name), seed=seed)
        self._generator = np.random.default_rng([seed, 1])
        self._results: dict[str, list[Bits]] = {}

    def chip(self, name: str | None) -> Chip:
        folder = fake_device_folders()[self._name]
        chip, calibration = (
            json.loads(next(folder.glob(f"{n}_*.json")).read_bytes()) for n in ("conf", "props")
        )
        return Chip(
            self._name,
            fake_target(self._name),
            calibration["last_update_date"],
            chip["max_shots"],
            chip.get("default_rep_delay", 0) * 1e-6,
        )

    def quota_seconds(self, waiting: list[Job]) -> float:
        return math.inf

    def submit(self, job: Job, order: Order, pubs: list[Pub], *, max_seconds: int, decoupling: bool) -> str:
        results = [self._simulate(lot, job.chunk) for lot in order.lots]
        errors = [order.chip.target["measure"][qubit,].error or 0.0 for qubit in job.read_qubits]
        for prepared in (False, True):
            flips = self._generator.random((job.readout_repeats, job.chunk, len(errors))) < errors
            results.append(flips ^ prepared)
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

    def seconds(self, job: Job, job_id: str) -> float | None:
        return None

    def _simulate(self, lot: Lot, chunk: int) -> Bits:
        parts = []
        for part, slots in enumerate(lot.slots()):
            rows, repeats = np.unique(slots, return_counts=True)
            template = lot.packing.routed(part, (lot.demand.basis,))
            batch = Batch(template, lot.rows[rows][:, lot.packing.columns], repeats * chunk)
            shots = [
                each.bits[self._generator.permutation(np.arange(len(each.bits)).repeat(each.counts))]
                for each in self._aer.sample([batch])
            ]
            parts.append(np.concatenate(shots).astype(bool).reshape(lot.repeats, chunk, -1))
        return np.concatenate(parts, axis=2)


def _job_id(job: Job) -> str:
    return f"simulated-{job.tag[-8:]}"
