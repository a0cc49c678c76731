"""Whether a run can start at all. This imports nothing heavy and connects to nothing."""

import json
import os
import re
from pathlib import Path

from rholink.hardware.noise.names import FITTED_FILE, fake_device_folders, is_fitted_device
from rholink.quantum.errors import InputError

SIGN_UP = "https://quantum.cloud.ibm.com"
# What follows a device's name in a rehearsal on its fit.
AS_FITTED = " as fitted"


def is_rehearsal(device: str | None) -> bool:
    """A name such as ibm_fez means that device, even beside a fit in a folder of that name."""
    if device is None or re.fullmatch(r"ibm_\w+", device):
        return False
    return device.startswith("fake_") or is_fitted_device(device)


def chip_name(device: str) -> str:
    """What a device and its fake twin share."""
    return re.sub("^(ibmq?|fake)_", "", device)


def account_file() -> Path:
    return Path.home() / ".qiskit" / "qiskit-ibm.json"


def check_access(device: str | None = None) -> None:
    """Raises `InputError` unless `device` is a fake or fitted device, or there are IBM credentials."""
    if device and ("/" in device or device.endswith(".json")) and not is_fitted_device(device):
        raise InputError(f"{device} holds no {FITTED_FILE}. Give a folder that `rholink calibrate` wrote.")
    if device and is_rehearsal(device):
        if device not in fake_device_folders() and not is_fitted_device(device):
            raise InputError(
                f"Unknown device {device!r}; name one of Qiskit's fake devices, such as fake_fez."
            )
    elif not os.environ.get("QISKIT_IBM_TOKEN") and not _has_saved_account():
        raise InputError(
            f"No IBM Quantum credentials were found. Create a free account and an API key at {SIGN_UP}, then "
            "set QISKIT_IBM_TOKEN or call QiskitRuntimeService.save_account(token=…). To rehearse on a "
            "simulated device, run: make run-ibm DEVICE=fake_fez"
        )


def _has_saved_account() -> bool:
    try:
        accounts = json.loads(account_file().read_bytes()).values()
        # The channel ibm_quantum has closed, and its tokens open nothing.
        return any(each.get("token") and each.get("channel") != "ibm_quantum" for each in accounts)
    except FileNotFoundError:
        return False
    except (ValueError, AttributeError):
        pass  # The parser's error holds the file's text, so it must not be chained.
    raise InputError(f"{account_file()} is damaged. Remove it, and save the account again.")
