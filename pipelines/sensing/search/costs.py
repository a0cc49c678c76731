"""What a circuit costs, in gates on a device and in time on the engine, and if a search can afford it."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

from rholink.hardware.device import Template
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.transpile import route
from rholink.pipelines.sensing.circuits import build_circuit
from rholink.pipelines.sensing.settings import QNNArchitecture
from rholink.pipelines.sensing.steps import batch_seconds
from rholink.quantum.errors import InputError

from .settings import SearchSettings

# A trial is scored a few times and takes thousands of steps, so a batch's score may cost this many of them.
_STEPS_A_SCORE = 100


def two_qubit_gates(architecture: QNNArchitecture, device: str) -> int | None:
    """Counts after routing, as `--noise DEVICE` would run the circuit. None if the device is too small."""
    return _count(architecture.circuit_alone(), device)


@lru_cache(maxsize=4096)
def _count(architecture: QNNArchitecture, device: str) -> int | None:
    target, qubits = fake_target(device), architecture.qubits
    if qubits > target.num_qubits:
        return None
    template = Template(build_circuit(architecture).circuit, tuple(range(qubits)), ("Z" * qubits,))
    return route(template, target).circuit.num_nonlocal_gates()


def checked_step_seconds(architecture: QNNArchitecture, settings: SearchSettings) -> float:
    """The estimated time of a step. Raises `InputError` for a circuit that this search does not train."""
    if (cap := settings.max_two_qubit_gates) is not None:
        gates = two_qubit_gates(architecture, settings.device)
        if gates is None:
            raise InputError(f"It does not fit on {settings.device}; choose a larger --device.")
        if gates > cap:
            raise InputError(
                f"It needs {gates} two-qubit gates on {settings.device}; "
                f"raise --max-two-qubit-gates from {cap}."
            )
    step, score = batch_seconds(architecture, settings.noise, settings.recipe)
    if settings.noise and settings.noise.channel:
        limit = settings.max_step_seconds
        cure = f"raise --max-step-seconds from {limit:g}."
        if step > limit:
            raise InputError(f"A step under this noise takes about {step:.2g} s; {cure}")
        if score > _STEPS_A_SCORE * limit:
            raise InputError(
                f"The exact score of a batch under this noise takes about {score:.2g} s, "
                f"and may take {_STEPS_A_SCORE} times as long as a step; {cure}"
            )
    return step


def check_affordable(settings: SearchSettings) -> None:
    """Refuses a search that could not train even the smallest circuits of its space."""
    space, reasons = settings.space, []
    narrowest = replace(settings.architecture, qubits=space.qubits[0], layers=space.layers[0])
    for embedding, ansatz in product(space.embeddings, space.ansatz_choices):
        architecture = space.shaped(replace(narrowest, ansatz=ansatz, embedding=embedding))
        try:
            checked_step_seconds(architecture, settings)
            return
        except InputError as error:
            reasons.append(f"{architecture}. {error}")
    raise InputError(f"The search can train not even its smallest circuits, such as {reasons[0]}")
