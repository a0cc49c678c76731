"""Users' text in a figure, whose one font lacks most of the world's scripts."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.font_manager import FontProperties, findfont, get_font

from .text import printable

_MAX_LENGTH = 24
_RIGHT_TO_LEFT = ("R", "AL")


class Labels(NamedTuple):
    """What a figure shows for each name. If those are numbers, `key` explains them, for the caption."""

    texts: list[str]
    key: str = ""


def plain(text: object, *, length: int = _MAX_LENGTH) -> str:
    """A plot label that fits and is never read as mathtext. A letter that cannot be drawn shows its code."""
    label = "".join(
        letter if can_draw(letter) else letter.encode("unicode_escape").decode() for letter in str(text)
    )
    if len(label) > length:
        label = label[: length - 1] + "…"
    return label.replace("$", r"\$")


def labels_for(names: Sequence[object], *, length: int = _MAX_LENGTH) -> Labels:
    """The names themselves if a figure can tell them all apart, and otherwise `#1`, `#2`, … with a key."""
    texts = [plain(name, length=length) for name in names]
    if len(set(texts)) == len(set(names)) and all(can_draw(str(name)) for name in names):
        return Labels(texts)
    numbers = {name: f"#{number}" for number, name in enumerate(dict.fromkeys(names), start=1)}
    key = "; ".join(f"{number} = {printable(str(name))}" for name, number in numbers.items())
    return Labels([numbers[name] for name in names], f"Key: {key}.")


def can_draw(text: str) -> bool:
    """Whether the font has each letter, and the text runs from left to right, as a figure sets it."""
    font = get_font(findfont(FontProperties()))
    return text.isprintable() and all(
        font.get_char_index(ord(letter)) and unicodedata.bidirectional(letter) not in _RIGHT_TO_LEFT
        for letter in text
    )
