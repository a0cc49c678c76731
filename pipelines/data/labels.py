"""From the texts of a label column to the names of classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rholink.pipelines.data.names import class_name, listed, plain_number, tidy
from rholink.quantum.errors import InputError

MAX_CLASSES = 1000


def class_names(texts: Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """The class of each text. `2.1` and `2.10` are two, while `1` and `1.0` are one.

    A number that is not among the `known` classes of a model is the known class of equal value, as a
    spreadsheet may have saved `0.50` as `0.5`, unless either side spells that value in two ways.
    """
    names = [class_name(text) for text in texts]
    spellings = Counter(map(plain_number, set(names)))
    # A column that has 1.0 was written as numbers, so its other trailing zeros mean nothing either.
    padded = any(name != tidy(text) and "." in text for name, text in zip(names, texts, strict=True))
    if padded and max(spellings.values()) == 1 and not set(names) <= set(known):
        names = [name if name in known else plain_number(name) for name in names]
    uses = Counter(map(plain_number, known))
    equal = {value: name for name in known if uses[value := plain_number(name)] == 1 == spellings[value]}
    return [equal.get(plain_number(name), name) for name in names]


def check_classes(labels: ArrayLike, source: str) -> None:
    """Refuses labels that are a measured quantity, or too many. `source` names them in the message."""
    names, rows = np.unique(np.asarray(labels, dtype=str), return_counts=True)
    try:
        values = np.array([float(name.replace(",", ".")) for name in names.tolist()])
    except ValueError:
        values = np.array([])
    # A class has many rows; a quantity seldom takes the same value again.
    alone = np.count_nonzero(rows == 1)
    if (values != np.round(values)).any():
        measured = alone >= max(5, len(names) / 20) or (len(names) > 100 and rows.mean() < 10)
    else:
        measured = 20 < len(values) <= MAX_CLASSES and alone > len(names) / 2
    if measured:
        raise InputError(
            f"the labels of {source} are real numbers, not classes: {len(names):,} different values in "
            f"{rows.sum():,} rows, such as {listed(names[:2].tolist())}. That is a regression target; "
            "name it with --target, group its values into classes, or choose another label"
        )
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{source} has {len(names):,} classes, over the limit of {MAX_CLASSES:,}; "
            "name the classes' column with --label, or group its values"
        )
