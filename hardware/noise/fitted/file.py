"""A fitted device as a JSON file."""

import json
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
    fields |= {"fitted_to": device.fitted_to, "calibrated": device.calibrated}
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
        patch = Patch(str(fields["device"]), target, tuple(sorted(fields["qubits"])))
        rates, errors = {}, {}
        for source in Timeline(target, patch.qubits).sources():
            terms = generators(source)
            pairs = np.array([fields["errors"][str(source)][term] for term in terms], float)
            rates[source], errors[source] = pairs.T
            if not np.isfinite(pairs).all() or (rates[source] < 0)[[not is_coherent(t) for t in terms]].any():
                raise ValueError(f"{source} has a rate that is negative or not a number")
        return FittedDevice(patch, rates, errors, str(fields["fitted_to"]), str(fields["calibrated"]))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"{path} is not a fitted device ({cause}). Run `rholink calibrate` again."
        ) from error
