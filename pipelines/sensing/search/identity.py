"""Which stored study a search goes on with, and under which settings.

A study stores its settings, and which of them were chosen, that is, not the defaults of its day. So a search
finds it again after defaults have changed or settings have been added, and takes up its values.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from optuna.storages import BaseStorage

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.records import Json, Record, from_data, to_data
from rholink.quantum.errors import InputError

from .settings import SearchSettings, Space
from .storage import open_storage, quiet_optuna
from .trial import TrialData

STUDY_FORMAT = 3
_ATTRIBUTE = "rholink"
_ADJUSTABLE = ("trials", "seconds", "members")


class StoredSettings(Record):
    """`settings` has those that decide a trial's outcome, under names such as `space.qubits`."""

    format: int = STUDY_FORMAT
    first_format: int = STUDY_FORMAT
    settings: Json
    chosen: list[str]

    @classmethod
    def of(cls, settings: SearchSettings) -> "StoredSettings":
        values, usual = _decisive(settings), _decisive(SearchSettings())
        return cls(settings=values, chosen=[name for name in values if values[name] != usual[name]])


# Format 1 stored no settings. Those that its user did not choose had these values.
_FORMAT_1 = json.loads(files(__package__).joinpath("format-1.json").read_bytes())
# A study that began before this setting was added goes on without sampling.
_UNSAMPLED = {"recipe.trajectories": 0}
# The settings that format 3 added, with the values under which earlier studies, and the paper's, run.
_BEFORE_FORMAT_3: Json = {
    "space.heads": [],
    "space.waves": [0, 0],
    "space.scatter_noise": [0.0, 0.0],
    "architecture.waves": 0,
    "recipe.balanced": False,
    "recipe.scatter_noise": 0.0,
    "recipe.fingerprints": False,
}


def find_study(
    store: BaseStorage,
    train: Dataset,
    data: TrialData,
    asked: SearchSettings,
    sample_weight: ArrayLike | None = None,
) -> tuple[str, TrialData, SearchSettings]:
    """The name, rows and settings of the study that `asked` means. `data` are the rows of a new one."""
    now, new_name = StoredSettings.of(asked), study_name(data, asked)
    # The study of exactly these settings comes first.
    for study in sorted(studies := store.get_all_studies(), key=lambda each: each.study_name != new_name):
        saved = study.user_attrs.get(_ATTRIBUTE, {"format": 1, "settings": _FORMAT_1, "chosen": []})
        if saved["format"] > STUDY_FORMAT:
            if study.study_name == new_name or len(studies) == 1:
                raise InputError(f"The study has format {saved['format']}, which is newer. Upgrade rholink.")
            continue
        then: StoredSettings = from_data(StoredSettings, saved)
        known = {} if study.study_name == new_name and then.format == 1 else then.settings
        begun = store.get_n_trials(store.get_study_id_from_name(study.study_name)) > 0
        if then.format == 2 or (then.format == 1 and begun):
            known, then = _BEFORE_FORMAT_3 | known, replace(then, settings=_BEFORE_FORMAT_3 | then.settings)
        if asked.noise and asked.noise.channel and begun:
            known, then = _UNSAMPLED | known, replace(then, settings=_UNSAMPLED | then.settings)
        kept = {name: value for name, value in known.items() if name not in now.chosen + then.chosen}
        changed = [name for name in now.chosen if then.settings.get(name, ...) != now.settings[name]]
        # Format 1 does not say whether its user chose a value that has since become the default.
        unsure = [
            name
            for name in kept
            if then.format == 1 and _FORMAT_1.get(name) not in (None, now.settings[name])
        ]
        rows_of = cache(lambda settings: TrialData.of(train, settings, sample_weight))
        for chosen in _subsets(unsure):
            settings = _with_values(asked, {name: kept[name] for name in kept.keys() - chosen})
            rows = data if settings == asked else rows_of(replace(settings, space=Space()))
            if study.study_name == study_name(rows, settings, then.chosen + changed):
                return study.study_name, rows, settings
    return new_name, data, asked


def _subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    return chain.from_iterable(combinations(names, size) for size in range(len(names) + 1))


def first_format(place: Path | str, train: Dataset, settings: SearchSettings) -> int:
    """The format in which the study of these rows and settings began, or would begin."""
    data = TrialData.of(train, settings)
    with quiet_optuna(), open_storage(place, study_name(data, settings)) as store:
        name = find_study(store, train, data, settings)[0]
        found = [each.user_attrs for each in store.get_all_studies() if each.study_name == name]
    return found[0].get(_ATTRIBUTE, {"first_format": 1})["first_format"] if found else STUDY_FORMAT


def store_settings(store: BaseStorage, name: str, asked: SearchSettings, used: SearchSettings) -> None:
    """Completes a new study, or migrates one of format 1."""
    study = store.get_study_id_from_name(name)
    if _ATTRIBUTE not in store.get_study_user_attrs(study):
        stored = replace(StoredSettings.of(asked), settings=_decisive(used))
        if store.get_n_trials(study):
            stored = replace(stored, first_format=1)
        store.set_study_user_attr(study, _ATTRIBUTE, to_data(stored))


def study_name(data: TrialData, settings: SearchSettings, chosen: list[str] | None = None) -> str:
    """A fingerprint of the rows, the settings of format 1, and any later ones that were chosen.

    Hyperband deals trials into brackets by this name, so its layout never changes.
    """
    layout: Json = dict.fromkeys(_ADJUSTABLE)
    values, chosen = _decisive(settings), StoredSettings.of(settings).chosen if chosen is None else chosen
    if _BEFORE_FORMAT_3.items() <= values.items():  # Such a search had a name before these settings existed.
        chosen = [name for name in chosen if name not in _BEFORE_FORMAT_3]
    for name in values.keys() & {*_FORMAT_1, *chosen}:
        part, _, key = name.rpartition(".")
        if settings.noise or name not in ("noise", "max_step_seconds"):
            (layout.setdefault(part, {}) if part else layout)[key] = values[name]
    fingerprint = hashlib.sha256(json.dumps(layout, sort_keys=True).encode())
    for array in (*data.train, *data.validation):
        fingerprint.update(b"" if array is None else array.tobytes())
    return f"autoansatz-{fingerprint.hexdigest()[:16]}"


def _decisive(settings: SearchSettings) -> Json:
    flat: Json = {}
    for name, value in (to_data(settings) | {"noise": settings.noise and settings.noise.identity}).items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": each for key, each in value.items()}
        elif name not in _ADJUSTABLE:
            flat[name] = value
    return flat


def _with_values(settings: Any, values: Json, prefix: str = "") -> Any:
    changes: Json = {}
    for each in fields(settings):
        name, part = prefix + each.name, getattr(settings, each.name)
        if name in values:
            changes[each.name] = from_data(each.type, values[name])
        elif is_dataclass(part) and name != "noise":
            changes[each.name] = _with_values(part, values, f"{name}.")
    return replace(settings, **changes)
