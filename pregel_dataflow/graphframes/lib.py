"""What `graphframes.lib` has. That module needs classic PySpark, which a client of Spark Connect may lack."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from pregel_dataflow.graphframes._messages import Pregel

__all__ = ["AggregateMessages", "Pregel"]


class _ColumnNamed:
    """Makes its Column when it is read, since that needs a session."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, *_: object) -> Column:
        return F.col(self._name)


class AggregateMessages:
    """The columns that the expressions of `aggregateMessages` can read."""

    src, dst, edge, msg = map(_ColumnNamed, ("src", "dst", "edge", "MSG"))
