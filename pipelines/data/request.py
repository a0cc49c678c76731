"""What a caller asks of a file: which columns, and for which model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from rholink.pipelines.data.names import column_key, listed, plain_spelling, quoted
from rholink.quantum.errors import InputError

Patterns = Sequence[str] | str | None


@dataclass(frozen=True)
class ReadRequest:
    """The options of `read_table` and `read_features`. Training has no `feature_names`.

    Attributes:
        label, session: Columns' names, or their numbers from 1.
        sender: The MAC address, or its last digits, whose rows to take from Talon or ESP32 logs.
        features, drop: Patterns such as `"WAP*"`, in a sequence or between commas. The first says which
            columns are the features, in place of the reader's rules, and the second leaves columns out.
        target: The columns of a regression, by name or number, in a sequence or between commas.
        missing: What marks a missing reading. Without it, training takes a mark that is evident.
        classes: A model's. Labels that are numbers take their spelling.
        usual_label, usual_session, usual_target: A model's own columns, which stand in if the file has them.
    """

    label: str | None = None
    session: str | None = None
    sender: str | None = None
    labelled: bool = True
    features: Patterns = None
    drop: Patterns = None
    feature_names: Sequence[str] | None = None
    classes: Sequence[str] = ()
    usual_label: str | None = None
    usual_session: str | None = None
    target: Patterns = None
    usual_target: Patterns = None
    missing: str | None = None

    @property
    def regression(self) -> bool:
        return self.target is not None or self.usual_target is not None

    @property
    def unnamed(self) -> bool:
        """Whether the model's features are only numbered, by the reader or by an estimator."""
        names = list(self.feature_names or ())
        return names in (numbered_names(len(names)), [f"x{index}" for index in range(len(names))])

    def excluded(
        self, names: Sequence[str], source: str, elements: Mapping[str, Sequence[str]] | None = None
    ) -> set[str]:
        """The names that `features` does not match, or that `drop` does. An array brings its `elements`."""
        wanted = _matching(self.features, names, "--features", source) if self.features else set(names)
        wanted |= {name for array, inside in (elements or {}).items() if array in wanted for name in inside}
        return set(names) - wanted | _matching(self.drop or (), names, "--drop", source)

    def may_use(self, array: str, elements: Sequence[str]) -> bool:
        """Whether a column of arrays is worth unpacking into columns of these names."""
        if self.feature_names is not None:
            return self.unnamed or not {*map(column_key, self.feature_names)}.isdisjoint(
                map(column_key, elements)
            )
        if any(found for _, found in _matches(self.drop, [array])):
            return False
        return not self.features or any(found for _, found in _matches(self.features, [array, *elements]))


def column_names(given: Patterns, keys: Collection[str] = ()) -> list[str]:
    """Names in a sequence or between commas. One of the `keys` may hold a comma itself."""
    texts = [given] if isinstance(given, str) else given or ()
    parts = ([text] if column_key(text) in keys else text.split(",") for text in texts)
    return [name.strip() for names in parts for name in names if name.strip()]


def numbered_names(count: int) -> list[str]:
    return [f"feature_{number}" for number in range(1, count + 1)]


def _matching(given: Sequence[str] | str, names: Sequence[str], option: str, source: str) -> set[str]:
    matched: set[str] = set()
    for pattern, found in _matches(given, names):
        if not found:
            raise InputError(f"{option} {quoted(pattern)} matches none of {listed(names)} in {source}")
        matched |= found
    return matched


def _matches(given: Patterns, names: Sequence[str]) -> Iterator[tuple[str, set[str]]]:
    """Each pattern with the names that it matches. A column's own name may hold commas and brackets."""
    keys = {name: column_key(name) for name in names}
    for pattern in column_names(given, keys.values()):
        wanted, glob = column_key(pattern), plain_spelling(pattern)
        found = {name for name, key in keys.items() if key == wanted}
        yield pattern, found or {name for name in names if fnmatchcase(plain_spelling(name), glob)}
