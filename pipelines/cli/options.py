"""What the commands share in declaring their options, and in turning them into settings."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from rholink.pipelines.storage import BUILTIN_MODELS
from rholink.quantum.errors import InputError

T = TypeVar("T")
TABLE = "a table, a file of arrays, or a folder of recordings (default: simulated poses)"
IMAGES = "a folder, an NPZ file, or mnist to download it (default: 5,000 built-in MNIST digits)"
MODEL = f"a run folder, a model folder, or one of {', '.join(BUILTIN_MODELS)}"
TEST_SET = "a table or images (default: the model's own test set)"


class Options:
    """A titled group of options. One that is not given is None, so that the settings' own default applies."""

    def __init__(
        self,
        parser: ArgumentParser,
        title: str,
        defaults: object = None,
        *,
        text: str = "",
        exclusive: bool = False,
    ) -> None:
        group, self._defaults = parser.add_argument_group(title, text or None), defaults
        self.group = group.add_mutually_exclusive_group() if exclusive else group

    def add(
        self,
        flag: str,
        convert: Callable[[str], Any] | None,
        metavar: str | None,
        meaning: str = "",
        **more: Any,
    ) -> None:
        """The help names `usual`, or else the field of the group's `defaults` that has the option's name."""
        usual = more.pop("usual", getattr(self._defaults, flag[2:].replace("-", "_"), None))
        shown = ":".join(f"{end:g}" for end in usual) if isinstance(usual, tuple) else usual
        meaning += "" if usual is None else f" (default: {shown})"
        self.group.add_argument(flag, type=convert or str, metavar=metavar, help=meaning.strip(), **more)

    def flag(self, flag: str, meaning: str) -> None:
        self.group.add_argument(flag, action="store_true", help=meaning)


def given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def updated(settings: T, args: Namespace, **more: Any) -> T:
    """The settings, with each field that has an option's name taken from that option, if it was given."""
    names = (each.name for each in fields(settings))  # type: ignore[arg-type]
    return replace(settings, **given(args, *names) | more)  # type: ignore[type-var]


def refuse(args: Namespace, names: Iterable[str], reason: str) -> None:
    """Raises if any of these options was given."""
    for name, value in given(args, *names).items():
        if value is not False:
            raise InputError(f"--{name.replace('_', '-')} {reason}")


def add_data(parser: ArgumentParser, meaning: str, *, name: str = "DATA") -> None:
    parser.add_argument("data", type=path, nargs="?", metavar=name, help=meaning)


def add_tables(parser: ArgumentParser, *, splitting: bool = True, choosing: bool = False) -> None:
    """The fields of `DataSource`."""
    tables = Options(parser, "tables")
    tables.add("--label", None, "COLUMN", "the column of classes", usual="label")
    tables.add("--target", None, "A,B", "the columns of quantities to predict, in place of classes")
    tables.add("--session", None, "COLUMN", "the column of sessions", usual="session")
    tables.add("--missing", None, "VALUE", "what marks a missing reading, as 100, or none")
    tables.add("--sender", None, "MAC", "whose rows to read from Talon or ESP32 logs")
    if splitting:
        tables.add("--test", path, "FILE", "test on this table")
        tables.add("--test-sessions", None, "A,B", usual="the last three sevenths")
    if choosing:
        tables.add("--features", None, "PATTERN", "take just these columns, as in 'WAP*,x'")
        tables.add("--drop", None, "PATTERN", "leave out these columns")
        tables.add("--window", whole_number(1), "N", "predict from the last N rows of a recording")


def path(text: str) -> Path:
    if not text:  # An unset shell variable would otherwise name the current folder.
        raise ArgumentTypeError("the path is empty")
    return Path(text)


def whole_number(low: int, high: int | None = None) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < low or (high is not None and int(text) > high):
            wanted = f"of at least {low}" if high is None else f"from {low} to {high}"
            raise ArgumentTypeError(f"needs a whole number {wanted}, got {text!r}")
        return int(text)

    return convert


def number(low: float, high: float, problem: str) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            if low <= (value := float(text)) <= high:
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"{problem}, got {text!r}")

    return convert


def checked(convert: Callable[[str], T], check: Callable[[T], object]) -> Callable[[str], T]:
    def read(text: str) -> T:
        try:
            check(value := convert(text))
        except InputError as error:
            raise ArgumentTypeError(str(error).removesuffix(".")) from None
        return value

    read.__name__ = convert.__name__  # argparse names the type that it could not read.
    return read


def listing(convert: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def comma_separated(text: str) -> tuple[T, ...]:
        return tuple(convert(item.strip()) for item in text.split(","))

    return comma_separated
