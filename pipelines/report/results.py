"""The last step of a run: its report, its pictures and `results.json`."""

import json
import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rholink.pipelines.files import MAC_ADDRESS, public_name
from rholink.pipelines.records import Json
from rholink.pipelines.runs import RESULTS, Run

from .page import Section, render_report

_LIBRARIES = (
    "rholink",
    "qiskit",
    "qiskit-aer",
    "qiskit-ibm-runtime",
    "torch",
    "numba",
    "numpy",
    "scikit-learn",
)


def finish(
    run: Run, command: str, settings: Mapping[str, object], result: Json, sections: Sequence[Section]
) -> None:
    """Writes `results.json` last, since that marks the run as finished."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    given = {
        name: _public(value) for name, value in settings.items() if value is not None and value is not False
    }
    facts = {
        "Command": f"rholink {command}",
        "Options": ", ".join(f"{name} = {value}" for name, value in given.items()),
        "Versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
    }
    files = render_report(f"rholink {command}", sections, facts)
    for name, data in files.items():
        run.write_bytes(name, data)
    record = {
        "command": command,
        "seed": settings["seed"],
        "backend": settings.get("backend", "exact"),
        "versions": versions,
        "figures": [name for name in files if name.endswith(".png")],
        **result,
        "settings": {**given, **result.get("settings", {})},
    }
    run.write_bytes(RESULTS, to_json(record))


def to_json(result: Json) -> bytes:
    """NaN and infinity become null: JSON has neither, and strict readers refuse Python's spelling of them."""
    strict = json.loads(json.dumps(result, default=public_name), parse_constant=lambda _: None)
    return json.dumps(strict, indent=2).encode() + b"\n"


def _public(option: Any) -> Any:
    """An option's value without folders or addresses, which can identify people."""
    if isinstance(option, list | tuple):
        return [_public(each) for each in option]
    # `Path.is_file` raises for a long text, such as a list of columns.
    if isinstance(option, Path) or (isinstance(option, str) and os.path.isfile(option)):  # noqa: PTH113
        return public_name(option)
    return MAC_ADDRESS.sub("[device]", option) if isinstance(option, str) else option
