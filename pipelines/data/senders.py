"""Choosing one of the devices that a log heard. MAC addresses identify people, and go no further."""

import re
from collections import Counter

from rholink.quantum.errors import InputError


def choose_sender(heard: Counter[str], wanted: str | None, source: str, unit: str) -> str:
    """The address that ends in the `wanted` digits. `heard` counts each one's sweeps or packets."""
    digits = re.sub(r"[:.\s-]", "", wanted or "").lower()
    matches = [address for address in heard if address.replace(":", "").endswith(digits)]
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{address} ({count:,} {unit})" for address, count in heard.most_common(6))
    cause = "holds several senders" if matches else "has no such sender"
    raise InputError(f"{source} {cause}; choose with --sender among {choices}")
