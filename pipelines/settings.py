"""Settings that commands for any model share. Nothing heavy is imported, so that `--help` can read them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

DEFAULT_EPSILON = 0.5


@dataclass(frozen=True, kw_only=True)
class DataSource:
    """Where the cases lie. Without `data`, they are the built-in ones or a model's own.

    The other fields describe a table, as the arguments of `load_split` do.
    """

    data: Path | None = None
    label: str | None = None
    session: str | None = None
    sender: str | None = None
    test: Path | None = None
    test_sessions: str | None = None
    features: str | None = None
    drop: str | None = None
    target: str | None = None
    missing: str | None = None
    window: int | None = None


@dataclass(frozen=True, kw_only=True)
class InputSource(DataSource):
    """What `predict` reads. With `no_framing`, pictures are not framed like the model's training images."""

    no_framing: bool = False


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings:
    """Which cases run, and with how many shots.

    Attributes:
        use: What the cases are for. Only test cases are scored.
        samples: The size of a seeded, stratified subset. None is all cases.
        shots: For each case and measurement setting, where the user chose them.
        backend_shots: The same where neither the user nor the model has a number. None is exact values.
        epsilon: It and the fields after it are for a model with a channel, as in `Transcoder.transmit`.
    """

    use: Literal["test", "input", "training"] = "test"
    samples: int | None = None
    shots: int | None = None
    backend_shots: int | None = None
    seed: int = 0
    epsilon: float = DEFAULT_EPSILON
    copies: float | None = None
    preparation: str = "columns"
    channel: Any = None
    assumed_epsilon: float | None = None
    entangled: bool = False
    dephase_pairs: bool = False
