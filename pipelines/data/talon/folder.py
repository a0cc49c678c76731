"""A folder of Talon logs, `<label>/<session>.txt`, and its names without their MAC addresses."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rholink.pipelines.data.labels import class_names
from rholink.pipelines.data.names import class_name, lookalike_problem, lookalikes, natural_key, natural_order
from rholink.pipelines.files import MAC_ADDRESS
from rholink.quantum.errors import InputError

LOG_SUFFIXES = (".txt", ".log")
_TIME = r"(?:(?!00)\d\d[^:]){3}[0-2]\d[^:][0-5]\d[^:][0-5]\d"  # 24-03-01-10-30-00 has an address's shape.


def find_logs(folder: Path) -> list[Path]:
    labels = {label.name for label in folder.glob("[!.]*/")} - {"__MACOSX"}
    files = (file for file in folder.glob("*/[!.]*") if file.parent.name in labels and file.is_file())
    logs = [file for file in files if file.suffix.lower() in LOG_SUFFIXES]
    if empty := natural_order(labels - {log.parent.name for log in logs}):
        raise InputError(
            f"{folder / empty[0]} holds no .txt logs; a folder of data holds Talon logs as "
            "<label>/<session>.txt, and a table is given by its file"
        )
    if not logs:
        raise InputError(
            f"{folder} holds no class folders; give Talon logs as <label>/<session>.txt, or one file"
        )
    return sorted(logs, key=lambda log: (natural_key(log.parent.name), natural_key(log.name)))


def classes_and_sessions(
    logs: list[Path], senders: Iterable[str], known: Sequence[str], source: str
) -> tuple[list[str], list[str]]:
    # Bytes that are no text are spelled out, so that names which differ in them stay apart.
    folders, stems = (
        [os.fsencode(name).decode(errors="backslashreplace") for name in names]
        for names in ([log.parent.name for log in logs], [log.stem for log in logs])
    )
    if anonymous(folders, senders) != folders:  # A stand-in could mean another device in the next folder.
        raise InputError(f"a class folder in {source} is named after a MAC address; rename it")
    classes = class_names(folders, known)
    if twins := lookalikes(classes):
        raise InputError(f"the class folders {lookalike_problem(twins)}")
    return classes, list(map(class_name, anonymous(stems, senders)))


def anonymous(names: list[str], senders: Iterable[str]) -> list[str]:
    """The names with `device` for a MAC address, numbered if there are several."""
    heard = ["[:_. -]?".join(sender.split(":")) for sender in senders]
    address = re.compile("|".join([f"(?!{_TIME})(?:{MAC_ADDRESS.pattern})", *heard]), re.IGNORECASE)

    def digits(match: re.Match[str]) -> str:
        return re.sub(r"[\W_]", "", match[0]).lower()

    found = sorted({digits(match) for name in names for match in address.finditer(name)})
    masks = {each: f"device {number}" if len(found) > 1 else "device" for number, each in enumerate(found, 1)}
    return [address.sub(lambda match: masks[digits(match)], name) for name in names]
