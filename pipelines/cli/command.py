"""What a command is to the parser and to `main`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from rholink.pipelines.runs import Run

if TYPE_CHECKING:
    from rholink.pipelines.kind import Views
    from rholink.pipelines.records import Record


class Shown(NamedTuple):
    result: "Record"
    views: "Views"


@dataclass(frozen=True)
class Command:
    """A command that fills a run folder. Its file imports nothing heavy until `run` is called.

    Attributes:
        check: Refuses options that do not go together, before anything is loaded.
        kind_options: More options, for each kind of model. Those of another kind than MODEL's are refused.
    """

    name: str
    job: str
    add_options: Callable[[ArgumentParser], None]
    run: Callable[[Namespace, Run], Shown]
    check: Callable[[Namespace], None] = lambda args: None
    kind_options: Mapping[str, Callable[[ArgumentParser], None]] = field(default_factory=dict)
