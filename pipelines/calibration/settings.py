"""What a calibration may be told. Nothing heavy is imported, so that `--help` can read it."""

from dataclasses import dataclass

MIN_CIRCUITS, MAX_PROBES = 10, 10_000


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    """The defaults take about 24 s of device time."""

    probes: int = 240
    shots: int = 250
    seed: int = 0
