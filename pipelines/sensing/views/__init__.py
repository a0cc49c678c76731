"""How the sensing commands' results are shown. Everything is drawn from the plain data alone.

The views of a search and a comparison load on demand, since they bring Optuna and scikit-learn with them.
"""

from collections.abc import Mapping
from typing import Any

from rholink.pipelines.report.page import Section, Table

from . import models


def sections(result: Mapping[str, Any], *, tour: bool = False) -> list[Section]:
    if "comparison" in result:
        from . import comparison

        return comparison.sections(result)
    if "predictions" in result:
        return [Section("Predictions", "", [summary(result)])]
    if "search" in result:
        from . import search

        return models.sections(result) + search.sections(result["search"], has_table=not tour)
    return models.sections(result)


def summary(result: Mapping[str, Any]) -> Table:
    if "comparison" in result:
        from . import comparison

        return comparison.summary(result)
    return models.predictions(result) if "predictions" in result else models.summary(result)
