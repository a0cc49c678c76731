"""Typed results and settings, and the JSON that they are stored as."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeAlias, TypeVar, Union, dataclass_transform, get_args, get_origin

from .scores import METRICS, Score

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")


def inline(**options: Any) -> Any:
    """A field whose own keys stand among the record's. A later field's keys replace an earlier one's."""
    return field(metadata={"json": "inline"}, **options)


def optional() -> Any:
    """A field that has no key while it is None."""
    return field(metadata={"json": "optional"}, default=None)


def unsaved(**options: Any) -> Any:
    """A field that only views read. It needs a default if the record is ever read back."""
    return field(metadata={"json": "unsaved"}, **options)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(inline, unsaved))
class Record:
    """Each subclass is a frozen dataclass. `record[key]` reads it as results.json has it.

    A field is stored under its name, and a `Score` under `name` and `name_error`.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def __getitem__(self, key: str) -> Any:
        return to_data(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(to_data(self))


def to_data(value: Any) -> Any:
    """Records, other dataclasses and NumPy's values as dicts, lists and Python's numbers."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if is_dataclass(value):
        data: Json = {}
        for each in fields(value):
            part, role = getattr(value, each.name), each.metadata.get("json")
            if role == "unsaved" or (role and part is None):
                continue
            data |= to_data(part if role == "inline" else {each.name: part})
            if part is None and _is_score(each):
                data[f"{each.name}_error"] = None
        return data
    if isinstance(value, Mapping):
        data = {}
        for key, part in value.items():
            pair = isinstance(part, Score)
            data |= {key: part.value, f"{key}_error": part.error} if pair else {key: to_data(part)}
        return data
    if isinstance(value, list | tuple):
        return [to_data(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value


def from_data(kind: type[T] | Any, data: Any) -> T:
    """The reverse of `to_data`. A field that was added since the data were stored takes its default."""
    origin, parts = get_origin(kind), get_args(kind)
    restored: Any = data
    if data is None:
        pass
    elif origin in (Union, UnionType):
        restored = from_data(parts[0], data) if set(parts[1:]) == {NoneType} else data
    elif origin in (list, tuple, Sequence):
        restored = (list if origin is list else tuple)(from_data(parts[0], each) for each in data)
    elif origin in (dict, Mapping) and parts[1] is Score:
        restored = {key: Score(data[key], data[f"{key}_error"]) for key in METRICS if key in data}
    elif origin in (dict, Mapping):
        restored = {key: from_data(parts[1], each) for key, each in data.items()}
    elif isinstance(kind, type) and is_dataclass(kind):
        stored = [each for each in fields(kind) if each.name in data or each.metadata.get("json") == "inline"]
        restored = kind(**{each.name: _field_from(each, data) for each in stored if each.init})
    return restored


def changed_fields(settings: Any) -> Json:
    """What tells settings apart. A field that is added later has its default, and so changes nothing."""
    usual = to_data(type(settings)())
    return {name: value for name, value in to_data(settings).items() if value != usual.get(name)}


def _field_from(each: Field, data: Json) -> Any:
    if each.metadata.get("json") == "inline":
        return from_data(each.type, data)
    if _is_score(each) and data[each.name] is not None:
        return Score(data[each.name], data[f"{each.name}_error"])
    return from_data(each.type, data[each.name])


def _is_score(each: Field) -> bool:
    return each.type in (Score, Score | None)
