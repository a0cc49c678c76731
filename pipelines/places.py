"""Where a model's data lie, in a form that names no folder, and so no user and no device.

A route is a starting point, the length of each name from there on, and 16 check bits. That singles out
one path on a disk which has it, and tells nothing to someone who was only sent the model.
"""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .files import public_name

PLACE = "routes"


def hide(path: Path, folder: Path) -> dict[str, Any]:
    """Routes to `path`: from `folder`, for data that move with it, then from home and from the root."""
    path = path.resolve()
    ancestors = {"../" * up: each for up, each in enumerate([folder, *folder.parents])}
    nearest = next((start for start, each in ancestors.items() if path.is_relative_to(each)), "")
    starts = {nearest: ancestors[nearest], "~": Path.home().resolve(), path.anchor: Path(path.anchor)}
    rests = {start: path.relative_to(each) for start, each in starts.items() if each in path.parents}
    routes = [
        {"from": start, "lengths": [len(name) for name in rest.parts], "check": _check(rest)}
        for start, rest in rests.items()
    ]
    return {"name": public_name(path), PLACE: routes}


def find(place: Mapping[str, Any], folder: Path) -> Path:
    """The path that `hide` described. If no route leads there, one that has its name and does not exist."""
    for route in place[PLACE]:
        start = (folder / Path(route["from"]).expanduser()).resolve()
        for path in start.glob("/".join("?" * length for length in route["lengths"])):
            if _check(path.relative_to(start)) == route["check"]:
                return path
    return folder / "missing" / place["name"]


def _check(rest: Path) -> int:
    return zlib.crc32(os.fsencode(rest.as_posix())) & 0xFFFF
