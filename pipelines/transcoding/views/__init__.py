"""Tables and figures for the transcoder's results, drawn from the plain data alone."""

from rholink.pipelines.report.page import Section, Table

from . import comparison, link
from .parts import Data


def summary(result: Data) -> Table:
    return (comparison if "experiments" in result else link).summary(result)


def sections(result: Data) -> list[Section]:
    return (comparison if "experiments" in result else link).sections(result)
