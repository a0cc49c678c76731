"""The calibration of IBM's fake devices."""

import functools

from qiskit.transpiler import Target

from rholink.quantum.errors import InputError


@functools.cache
def _fake_devices() -> dict[str, type]:
    from qiskit_ibm_runtime import fake_provider

    classes = vars(fake_provider).values()
    return {device.backend_name: device for device in classes if getattr(device, "backend_name", None)}


@functools.cache
def fake_target(name: str) -> Target:
    """The qubits, gates and calibration of one of IBM's fake devices."""
    if name not in _fake_devices():
        raise InputError(f"Unknown device {name!r}; name one of Qiskit's fake devices, such as fake_fez.")
    return _fake_devices()[name]().target
