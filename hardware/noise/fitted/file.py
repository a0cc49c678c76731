"""A fitted device as a JSON file."""

import json
from operator import index
from pathlib import Path

import numpy as np

from rholink.hardware.noise.calibration import calibration_from_bytes, calibration_to_bytes
from rholink.hardware.noise.names import FITTED_KIND, fitted_file
from rholink.quantum.errors import InputError

from .device import FittedDevice
from .patch import Patch
from .sources import generators, is_coherent
from .timeline import Timeline

FORMAT = 1
_LARGEST_RATE = 1e9


def fitted_device_text(device: FittedDevice) -> str:
    errors = {
        str(source): {
            term: [rate, error]
            for term, rate, error in zip(generators(source), rates, device.errors[source], strict=True)
        }
        for source, rates in device.rates.items()
    }
    patch = device.patch
    calibration = json.loads(calibration_to_bytes(patch.target))
    fields = {"kind": FITTED_KIND, "format": FORMAT, "device": patch.device, "qubits": patch.qubits}
    fields |= {
        "unmeasured_couplers": patch.avoid,
        "fitted_to": device.fitted_to,
        "calibrated": device.calibrated,
    }
    return json.dumps(fields | {"errors": errors, "calibration": calibration})


def read_fitted_device(path: str | Path) -> FittedDevice:
    """Takes the folder that `rholink calibrate` wrote, or the file in it."""
    path = fitted_file(path)
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] != FORMAT:
            raise InputError(
                f"{path} has format {fields['format']}, and this rholink reads format {FORMAT}. Upgrade it."
            )
        target = calibration_from_bytes(json.dumps(fields["calibration"]).encode())
        qubits, avoid = set(map(index, fields["qubits"])), fields["unmeasured_couplers"]
        avoid = tuple((index(first), index(second)) for first, second in avoid)
        patch = Patch(str(fields["device"]), target, tuple(sorted(qubits)), avoid)
        rates, errors = {}, {}
        for source in Timeline(target, patch.qubits).sources():
            terms = generators(source)
            pairs = np.array([fields["errors"][str(source)][term] for term in terms], float)
            rates[source], errors[source] = pairs.T
            chances = rates[source][[not is_coherent(term) for term in terms]]
            if not (np.abs(pairs) < _LARGEST_RATE).all() or (chances < 0).any():
                raise ValueError(f"{source} has a rate that is negative, huge or not a number")
        return FittedDevice(patch, rates, errors, str(fields["fitted_to"]), str(fields["calibrated"]))
    except InputError:
        raise
    except Exception as error:  # A damaged calibration raises many kinds in Qiskit.
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"{path} is not a fitted device ({cause}). Run `rholink calibrate` again."
        ) from error
