"""Small operations on the DataFrames of a graph, and checks of the arguments that come with them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pregel_dataflow.errors import GraphError
from pregel_dataflow.storage.tables import spark_column

ACTIVE = "_pregel_is_active"
"""GraphFrames leaves this column in the results of its own Pregel."""


def column(name: str) -> Column:
    return spark_column(name)  # type: ignore[no-any-return]


def expression(given: Column | str) -> Column:
    """Returns a Column as it is, and reads a text as SQL."""
    return F.expr(given) if isinstance(given, str) else given


def struct_of(names: Iterable[str]) -> Column:
    return F.struct(*map(column, names))


def nullable(values: Column) -> Column:
    """Returns the same values, in a column whose schema allows nulls."""
    return F.when(F.lit(0) < 1, values)  # Spark would see through a plain True


def ends_of(edges: DataFrame) -> DataFrame:
    """Returns an `id` for each end of each edge."""
    return edges.select(F.explode(F.array("src", "dst")).alias("id"))


def with_both_ends_in(vertices: DataFrame, edges: DataFrame) -> DataFrame:
    ids = vertices.select(F.col("id").alias("_listed"))
    for end in ("src", "dst"):
        edges = edges.join(ids, F.col(end) == F.col("_listed"), "left_semi")
    return edges


def require_count(name: str, given: Any, least: int = 1) -> int:
    if isinstance(given, bool) or not hasattr(given, "__index__") or given < least:
        raise GraphError(f"{name} must be a whole number of at least {least}, not {given!r}")
    return int(given)


def require_choice(name: str, given: Any, *choices: str) -> str:
    if str(given).lower() not in choices:
        raise GraphError(f"{name} must be one of {', '.join(choices)}, not {given!r}")
    return str(given).lower()
