"""How many two-qubit gates a circuit needs on a device, which decides how much of it survives there."""

from dataclasses import replace
from functools import lru_cache

from rholink.hardware.device import Template
from rholink.hardware.noise import fake_target
from rholink.hardware.transpile import route
from rholink.pipelines.sensing.circuits import build_circuit
from rholink.pipelines.sensing.settings import Architecture
from rholink.quantum.errors import InputError

from .settings import SearchSettings


def two_qubit_gates(architecture: Architecture, device: str) -> int | None:
    """Counts after routing, as `--noise DEVICE` would run the circuit. None if the device is too small."""
    return _count(replace(architecture, angle_scale=1.0), device)  # One count serves every scale.


@lru_cache(maxsize=4096)
def _count(architecture: Architecture, device: str) -> int | None:
    target, qubits = fake_target(device), architecture.qubits
    if qubits > target.num_qubits:
        return None
    template = Template(build_circuit(architecture).circuit, tuple(range(qubits)), ("Z" * qubits,))
    return route(template, target).circuit.num_nonlocal_gates()


def check_cap(settings: SearchSettings) -> None:
    """Refuses a cap that not even the smallest circuits of the space meet."""
    cap, space = settings.max_two_qubit_gates, settings.space
    if cap is None:
        return
    narrowest = replace(settings.architecture, qubits=space.qubits[0], layers=space.layers[0])
    counts = [
        two_qubit_gates(space.shaped(replace(narrowest, ansatz=ansatz, embedding=embedding)), settings.device)
        for ansatz in space.ansatz_choices
        for embedding in space.embeddings
    ]
    fewest = min((count for count in counts if count is not None), default=None)
    if fewest is None:
        raise InputError(f"No circuit of the space fits on {settings.device}; choose a larger --device.")
    if fewest > cap:
        raise InputError(
            f"The smallest circuit of the space needs {fewest} two-qubit gates on {settings.device}, "
            f"over the cap of {cap}; raise the cap, or lower --qubits."
        )
