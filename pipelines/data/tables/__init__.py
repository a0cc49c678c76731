"""A user's measurements: a file becomes a `Sheet` of cells, whose columns then get their roles."""

from rholink.pipelines.data.tables.read import read_features, read_table

__all__ = ["read_features", "read_table"]
