"""Saved models: `model.json` and `weights.safetensors` under one checksum, with no pickle."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING

from rholink.quantum.errors import InputError

from .files import scratch_beside, write_atomically
from .places import PLACE, find, hide
from .records import Json

if TYPE_CHECKING:
    from torch import Tensor

_DESCRIPTION = "model.json"
_WEIGHTS = "weights.safetensors"
# What a transcoder knows of its training images. It outweighs the networks, so built-in models share it.
_LEARNED = ("fingerprints", "sketches")

FORMAT_VERSION = 3
BUILTIN_FOLDER = Path(__file__).parent / "builtin"
BUILTIN_MODELS = tuple(sorted(found.parent.name for found in BUILTIN_FOLDER.glob(f"*/{_DESCRIPTION}")))
BUILTIN_DIGITS = "built-in digits"


@dataclass(frozen=True)
class SavedModel:
    """A model's checked files. Reading them imports nothing heavy; `tensors` does."""

    kind: str
    settings: Json
    weights: bytes

    def tensors(self) -> dict[str, "Tensor"]:
        from safetensors.torch import load

        own = load(self.weights)
        if not (lender := self.settings.get("learned_as")):
            return own
        lent = read_model(BUILTIN_FOLDER / lender).tensors()
        return own | {name: lent[name] for name in _LEARNED}


def write_model(folder: str | Path, kind: str, settings: Json, tensors: Mapping[str, "Tensor"]) -> None:
    """Saves a model as `folder`, which may be new, empty or an earlier model. No `Path` is spelled out."""
    from safetensors.torch import save

    folder = Path(folder).resolve()
    if folder.exists() and (
        not folder.is_dir() or {path.name for path in folder.iterdir()} - {_DESCRIPTION, _WEIGHTS}
    ):
        raise InputError(f"{folder} holds something other than a model. Save to a new or empty folder.")
    # Cloning unties shared storage, which safetensors refuses.
    weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
    whole = {"format": FORMAT_VERSION, "kind": kind, "settings": settings}
    description = json.loads(json.dumps(whole, default=partial(hide, folder=folder)))
    description["sha256"] = _checksum(description, weights)

    new, old = scratch_beside(folder), _replaced(folder)
    new.mkdir(parents=True)
    try:
        write_atomically(new / _WEIGHTS, weights)
        write_atomically(new / _DESCRIPTION, json.dumps(description, indent=2).encode() + b"\n")
        if folder.exists():
            shutil.rmtree(old, ignore_errors=True)
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)


def write_builtin(run: str | Path, folder: str | Path, *, learned_as: str = "digits") -> None:
    """Saves a trained transcoder for the package: its matrices in float16, and no record of its images.

    It borrows that record from the built-in model `learned_as`, which must have learned the same images.
    """
    saved = read_model(run)
    tensors, lent = saved.tensors(), read_model(BUILTIN_FOLDER / learned_as).tensors()
    if saved.kind != "transcoder" or not tensors["fingerprints"].equal(lent["fingerprints"]):
        raise InputError(
            f"{run} did not learn from the same images as {learned_as}. Train it on all of MNIST."
        )
    own = {
        name: tensor.half() if tensor.is_floating_point() and tensor.ndim > 1 else tensor
        for name, tensor in tensors.items()
        if name not in _LEARNED
    }
    write_model(folder, saved.kind, saved.settings | {"data": "mnist", "learned_as": learned_as}, own)


def read_model(path: str | Path) -> SavedModel:
    """Reads and checks the model in a run folder or a model folder, or else a built-in one of that name."""
    path = Path(path)
    builtin = BUILTIN_FOLDER / path.name
    places = [path, path / "model", _replaced(path.resolve()), _replaced(path / "model")]
    places += [builtin] if str(path) in BUILTIN_MODELS else []
    folder = next((place for place in places if (place / _DESCRIPTION).is_file()), None)
    if folder is None:
        inside = sorted(str(found.parent.parent) for found in path.glob(f"*/model/{_DESCRIPTION}"))
        choice = f"one of {', '.join(inside[:4])}" if inside else "a folder that `rholink train` wrote"
        raise InputError(f"There is no model in {path}. Name {choice}.")

    def damaged(cause: str) -> InputError:
        return InputError(f"The model in {folder} is damaged: {cause}. Copy it again, or train it again.")

    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        if description["format"] > FORMAT_VERSION:
            raise InputError(
                f"The model in {folder} has format {description['format']}, and this rholink reads "
                f"up to {FORMAT_VERSION}. Upgrade rholink."
            )
        checksum, kind, settings = description.pop("sha256"), description["kind"], description["settings"]
        weights = (folder / _WEIGHTS).read_bytes()
    except InputError:
        raise
    except FileNotFoundError:
        raise damaged(f"{_WEIGHTS} is missing") from None
    except (ValueError, KeyError, TypeError):
        raise damaged(f"{_DESCRIPTION} cannot be read") from None
    if checksum != _checksum(description, weights):
        raise damaged("its files do not match their checksum")
    if kind not in ("sensing", "transcoder"):
        raise InputError(f"The model in {folder} is of the unknown kind {kind!r}. Upgrade rholink.")
    if description["format"] == 1:
        _from_format_1(kind, settings)
    else:
        settings = json.loads(
            json.dumps(settings), object_hook=lambda each: find(each, folder) if PLACE in each else each
        )
    if folder == builtin and kind == "transcoder":
        settings["data"] = BUILTIN_DIGITS  # Its own test set would be a download.
    return SavedModel(kind, settings, weights)


def _from_format_1(kind: str, settings: Json) -> None:
    """Format 1 spelled out absolute paths."""
    fields = [(settings, "data")]
    if kind == "sensing":
        data = settings["data"]
        fields = [(data, "path"), (data.get("options", {}), "test"), (settings.get("noise") or {}, "name")]
    for holder, name in fields:
        text = holder.get(name)
        if text and (PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()):
            holder[name] = Path(text)


def _replaced(folder: Path) -> Path:
    """Where a model waits while another takes its place, and so where it is after a kill at that moment."""
    return folder.parent / f".{folder.name}.replaced"


def _checksum(description: Json, weights: bytes) -> str:
    """Covers the description's content and not its layout, so changed line ends do no harm."""
    text = json.dumps(description, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode() + weights).hexdigest()
