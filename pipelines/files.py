"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import uuid
from pathlib import Path

SCRATCH_NAMES = f".{'[0-9a-f]' * 32}.partial"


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
