"""Users' text in a figure, whose one font lacks most of the world's scripts."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import Formatter

from .text import printable

_MAX_LENGTH = 24
_RIGHT_TO_LEFT = ("R", "AL")


class Labels(NamedTuple):
    """What a figure shows for each name. If those are numbers, `key` explains them, for the caption."""

    texts: list[str]
    key: str = ""


class _Label(str):
    """A label that remembers the name that it stands for, which the plotted numbers give in full."""

    name: str

    def __new__(cls, text: str, name: object = "") -> "_Label":
        label = super().__new__(cls, text)
        label.name = str(name)
        return label

    def __str__(self) -> str:  # Matplotlib calls `str` on each label that it is given.
        return self


class NamedTicks(Formatter):
    """Has a name for each whole place on an axis, even where there is no room for a tick."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.names[round(x)]


def full_name(label: str) -> str:
    """The name behind a label from `plain` or `labels_for`. Any other label, on one line."""
    return label.name if isinstance(label, _Label) else label.replace("\n", " ")


def shown_as(text: str, label: str) -> str:
    """Other text, such as a number, in place of a label for which there is no room."""
    return _Label(text, full_name(label))


def plain(text: object, *, length: int = _MAX_LENGTH) -> str:
    """A plot label that fits and is never read as mathtext. A letter that cannot be drawn shows its code."""
    label = "".join(
        letter if can_draw(letter) else letter.encode("unicode_escape").decode() for letter in str(text)
    )
    if len(label) > length:
        label = label[: length - 1] + "…"
    return _Label(label.replace("$", r"\$"), text)


def labels_for(names: Sequence[object], *, length: int = _MAX_LENGTH) -> Labels:
    """The names themselves if a figure can tell them all apart, and otherwise `#1`, `#2`, … with a key."""
    texts = [plain(name, length=length) for name in names]
    if len(set(texts)) == len(set(names)) and all(can_draw(str(name)) for name in names):
        return Labels(texts)
    numbers = {name: f"#{number}" for number, name in enumerate(dict.fromkeys(names), start=1)}
    key = "; ".join(f"{number} = {printable(str(name))}" for name, number in numbers.items())
    return Labels([_Label(numbers[name], name) for name in names], f"Key: {key}.")


def can_draw(text: str) -> bool:
    """Whether the font has each letter, and the text runs from left to right, as a figure sets it."""
    font = get_font(findfont(FontProperties()))
    return text.isprintable() and all(
        font.get_char_index(ord(letter)) and unicodedata.bidirectional(letter) not in _RIGHT_TO_LEFT
        for letter in text
    )
