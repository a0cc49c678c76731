"""A training's state between two epochs, from which it goes on as if it had never stopped."""

import hashlib
import io
import json
import time
from pathlib import Path

import torch

from rholink.pipelines.files import write_atomically
from rholink.pipelines.records import Json, from_data, to_data
from rholink.quantum.errors import InputError

SECONDS_BETWEEN_SAVES = 10
_CHECKSUM_BYTES = 32


class Checkpoint:
    """No other training takes the file up. A field that `settings` gain later counts as at its default."""

    def __init__(self, path: Path, identity: str, *settings: object) -> None:
        self.path, self.identity, self.settings = path, identity, settings
        self._saved_at = time.monotonic()

    def read(self) -> Json | None:
        if not self.path.exists():
            return None
        stored = self.path.read_bytes()
        body, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if hashlib.sha256(body).digest() != checksum:  # Torch itself would load changed weights.
            raise InputError(
                f"The checkpoint {self.path} is damaged, or from an earlier release. Delete it to start "
                "afresh."
            )
        state = torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
        kept: tuple[object, ...] = tuple(
            map(from_data, map(type, self.settings), json.loads(state.pop("settings", "[]")))
        )
        if (state.pop("identity", None), kept) != (self.identity, self.settings):
            raise InputError(
                f"The checkpoint {self.path} is of other settings or images. Delete it to start afresh."
            )
        return state

    def save_if_due(self, **state: object) -> None:
        if time.monotonic() - self._saved_at < SECONDS_BETWEEN_SAVES:
            return
        buffer = io.BytesIO()
        torch.save(
            {"identity": self.identity, "settings": json.dumps(to_data(self.settings)), **state}, buffer
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())
        self._saved_at = time.monotonic()
