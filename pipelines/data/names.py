"""How names of columns, classes and sessions are compared, ordered and quoted."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from rholink.pipelines.files import MAC_ADDRESS

_DECIMAL = re.compile(r"[+-]?\d+[.,]\d*(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_SESSION = re.compile(r"(id|rec|recording)?sess(ions?)?(id|idx|index|no|nr|num|number|name|key|code)?")
_OCCASION = re.compile(r"(?<![a-z])(?:day|sess|session)[\W_]?([0-9]+)|([0-9]{4}-[0-9]{2}-[0-9]{2})")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
# A name's words, if they are a date and perhaps a time. Dates that start with the year are in order already.
_DATE = re.compile(
    r"(\d\d? \d\d?|\d\d? [a-z]{3,9}|[a-z]{3,9} \d\d?) (\d{4}|\d\d)(?: (\d\d? \d\d?)( \d\d?)?( [ap]m)?)?",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def public_column(name: str) -> str:
    """With a number in place of a MAC address. It tells columns apart, but is shared by 65,536 addresses."""

    def alias(address: re.Match[str]) -> str:
        digits = re.sub("[^0-9a-f]", "", address[0].lower()).encode()
        return f"[device {int.from_bytes(hashlib.sha256(digits).digest()[:4])}]"

    return MAC_ADDRESS.sub(alias, name)


def column_key(name: str) -> str:
    """What two headers share when they name one column: `Beam 1` and `beam_1` do."""
    return plain_spelling(public_column(name))


def plain_spelling(name: str) -> str:
    return tidy(name.replace("_", " ")).casefold().replace(" ", "_")


def is_session_name(name: str) -> bool:
    """Whether a column is called `session`, `session_id`, `SessionNo` or the like."""
    return _SESSION.fullmatch(re.sub(r"[\W_]", "", name.casefold())) is not None


def occasion(name: str) -> str | None:
    """The one day or session that a name holds: 3 in `ann_day03_rep2`, or a date such as 2024-12-31."""
    found = _OCCASION.findall(name.casefold())
    return (found[0][1] or str(int(found[0][0]))) if len(found) == 1 else None


def plain_number(text: str) -> str:
    """The shortest spelling of a decimal number; other text as it is."""
    if _DECIMAL.fullmatch(text):
        return format(Decimal(text.replace(",", ".")).normalize() + 0, "f")
    return text


def class_name(text: str) -> str:
    """Of a session too. 1 and 1.00e+00 are one name, but 2.1 and 2.10 may be two places of a room."""
    text = tidy(text)
    number = plain_number(text)
    return text if "." in number and "e" not in text.casefold() else number


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """The first name that is likely a slip for an earlier one, and that one: `Sit` or `sit.` after `sit`.

    Single letters may well differ by case.
    """
    spellings: dict[str, str] = {}
    for name in names:
        key = _INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).removesuffix(".")
        if (other := spellings.setdefault(key.casefold() if len(key) > 1 else key, name)) != name:
            return name, other
    return None


def lookalike_problem(pair: tuple[str, str]) -> str:
    return f"{quoted(pair[0])} and {quoted(pair[1])} differ only in case or form; use one spelling"


def natural_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with 2 before 10."""
    return sorted(map(str, set(names)), key=natural_key)


def session_orders(names: Iterable[str]) -> list[list[str]]:
    """Every reading of the sessions' order in time. Dates such as 01/02/2024 have two."""
    ordered = natural_order(names)
    words = [re.findall(r"[0-9]+|[^\W\d_]+", name) for name in ordered]
    dates = [date for each in words if (date := _DATE.fullmatch(" ".join(each)))]
    forms = {tuple("letters" if word.isalpha() else len(word) > 2 for word in each) for each in words}
    orders = []
    if len(dates) == len(ordered) and len(forms) == 1:
        for day_first in (True, False):
            with suppress(ValueError):
                times = {name: _time(date, day_first) for name, date in zip(ordered, dates, strict=True)}
                orders.append(sorted(ordered, key=times.__getitem__))
    return orders or [ordered]


def _time(date: re.Match[str], day_first: bool) -> datetime:
    from pandas import to_datetime  # It is slow to load, and few sessions are dates.

    day_and_month, year, minutes, seconds, half = date.groups("")
    day, month = day_and_month.split()[:: 1 if day_first else -1]
    clock = (minutes + seconds).replace(" ", ":") + half
    time = to_datetime(f"{day}/{month}/{year} {clock}", dayfirst=True, format="mixed")
    if time.day != int(day) or time.year % 100 != int(year) % 100:
        raise ValueError("the parser took the fields in another order")
    return time


def quoted(text: str) -> str:
    """A user's text, short enough for a one-line message."""
    return repr(str(text) if len(text) <= 40 else text[:39] + "…")


def listed(names: Sequence[str], *, limit: int = 6) -> str:
    """The first few names, quoted."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + rest
