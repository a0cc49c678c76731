"""How the sensing commands' results are shown. Everything is drawn from the plain data alone."""

from collections.abc import Mapping
from typing import Any

from rholink.pipelines.report.page import Section, Table

from . import comparison, models, search


def sections(result: Mapping[str, Any]) -> list[Section]:
    if "comparison" in result:
        return comparison.sections(result)
    if "predictions" in result:
        return [Section("Predictions", "", [summary(result)])]
    return models.sections(result) + (search.sections(result["search"]) if "search" in result else [])


def summary(result: Mapping[str, Any]) -> Table:
    if "comparison" in result:
        return comparison.summary(result)
    return models.predictions(result) if "predictions" in result else models.summary(result)
