"""GraphFrames' examples, which make our class."""

from typing import Any

from pregel_dataflow.graphframes._theirs import rebound
from pregel_dataflow.graphframes.graphframe import GraphFrame

# This comes second, so that a missing package gets the clear error.
from graphframes import examples  # isort: skip

__all__ = ["BeliefPropagation", "Graphs"]


class Graphs(examples.Graphs):  # type: ignore[misc]
    def __init__(self, spark: Any) -> None:
        self._spark = spark

    friends = rebound(examples.Graphs.friends, GraphFrame=GraphFrame)
    gridIsingModel = rebound(examples.Graphs.gridIsingModel, GraphFrame=GraphFrame)


class BeliefPropagation(examples.BeliefPropagation):  # type: ignore[misc]
    runBPwithGraphFrames: Any = classmethod(
        rebound(examples.BeliefPropagation.runBPwithGraphFrames.__func__, GraphFrame=GraphFrame)
    )
    _colorGraph = staticmethod(rebound(examples.BeliefPropagation._colorGraph, GraphFrame=GraphFrame))
