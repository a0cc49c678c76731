"""An order as the circuits that go out, and the bits that come back as the ledger keeps them."""

import io
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister

from rholink.hardware.device import Array
from rholink.quantum.errors import InputError

from .job import Block, Job
from .orders import MAX_EXECUTIONS, Order
from .packing import REGISTER, with_idle_parameter

Pub = tuple[QuantumCircuit, Array]
Bits = NDArray[np.bool_]


def new_job(order: Order) -> tuple[Job, bytes]:
    """The ledger's entry for an order, and the rows that it carries."""
    blocks = []
    arrays: dict[str, Any] = {}
    for index, lot in enumerate(order.lots):
        parts = [list(part) for part in lot.packing.parts[: lot.parts]]
        read = [lot.packing.read_qubits(part) for part in range(lot.parts)]
        blocks.append(Block(lot.request.key, parts, read, lot.repeats))
        arrays |= {f"rows{index}": lot.rows, f"slots{index}": lot.amounts}
    job = Job(
        tag=f"rholink-{uuid.uuid4().hex}",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        device=order.chip.name,
        instance=order.chip.instance,
        calibrated=order.chip.calibrated,
        blocks=blocks,
        chunk=order.chunk,
        randomizations=order.randomizations,
        readout_repeats=order.readout_repeats,
        executions=order.executions,
        estimated_seconds=order.seconds,
    )
    return job, _to_bytes(arrays)


def checked_pubs(order: Order, job: Job) -> list[Pub]:
    """One for each lot, then all 0s and all 1s for the readout. IBM's client would send anything."""
    target, qubits = order.chip.target, job.read_qubits
    pubs = [lot.pub() for lot in order.lots]
    for prepare in (lambda circuit: circuit.rz(0, qubits[0]), lambda circuit: circuit.x(qubits)):
        circuit = QuantumCircuit(
            QuantumRegister(target.num_qubits, "q"), ClassicalRegister(len(qubits), REGISTER)
        )
        prepare(circuit)
        circuit.measure(qubits, circuit.clbits)
        pubs.append((with_idle_parameter(circuit), np.zeros((order.readout_repeats, 1))))
    for circuit, _ in pubs:
        place = {qubit: index for index, qubit in enumerate(circuit.qubits)}
        steps = {(step.name, tuple(place[qubit] for qubit in step.qubits)) for step in circuit.data}
        for name, on in steps:
            if name != "barrier" and not target.instruction_supported(name, on):
                raise InputError(f"{job.device} cannot run {name} on qubits {on}. Choose another device.")
    executions = order.chunk * sum(len(values) for _, values in pubs)
    if executions > MAX_EXECUTIONS:
        raise InputError(
            f"A job of {executions:,} executions is more than {job.device} takes. Use fewer shots."
        )
    return pubs


def shots_to_bytes(job: Job, results: Iterable[Bits]) -> bytes:
    """Takes `(repeats, chunk, bits)` for each of the job's pubs.

    `shots{i}` holds the packed bits of block i, slot after slot. `misread` is `(read qubits, 2)`, the
    share of 0s read as 1 and of 1s read as 0.
    """
    arrays, pubs = {}, iter(results)
    for index, block in enumerate(job.blocks):
        # The twirls take turns, so that any run of a slot's shots averages over them.
        bits = next(pubs).reshape(block.repeats, job.randomizations or 1, -1, *np.shape(block.read))
        packed = np.packbits(bits, axis=-1).transpose(3, 0, 2, 1, 4)
        arrays[f"shots{index}"] = packed.reshape(len(block.read) * block.repeats * job.chunk, -1)
    zeros, ones = (bits.mean(axis=(0, 1)) for bits in pubs)
    return _to_bytes(arrays | {"misread": np.stack([zeros, 1 - ones], axis=1)})


def from_bytes(data: bytes) -> Any:
    """A mapping that unpacks each array when it is asked for."""
    return np.load(io.BytesIO(data), allow_pickle=False)


def _to_bytes(arrays: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()
