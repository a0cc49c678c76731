"""Naming files in what users share, and writing them so that a crash never leaves half of one."""

import os
import re
import uuid
from pathlib import Path

SCRATCH_NAMES = f".{'[0-9a-f]' * 32}.partial"
# As 02:00:5e:10:00:01 with any one separator, as 0200.5e10.0001, or bare if a letter tells it from a date.
MAC_ADDRESS = re.compile(
    r"(?<![0-9a-f])(?:[0-9a-f]{2}([:_. -])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2}[0-9a-f]{4}"
    r"|(?=[0-9]{0,11}[a-f])[0-9a-f]{12})(?![0-9a-f])",
    re.IGNORECASE,
)


def public_name(path: str | Path) -> str:
    """A path's last name as valid text, without any MAC address, which would identify someone's device."""
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 - a link keeps the name that the user knows.
    return MAC_ADDRESS.sub("[device]", os.fsencode(name).decode(errors="replace"))


def scratch_beside(path: Path) -> Path:
    """An unused name in the same folder, from where a rename onto `path` is atomic."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def write_atomically(path: Path, data: bytes) -> None:
    scratch = scratch_beside(path)
    try:
        with scratch.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
