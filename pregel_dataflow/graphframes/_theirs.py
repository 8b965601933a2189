"""Reaches graphframes-py, whose plain Python this package builds on. Nothing in that package is changed."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from pregel_dataflow.errors import PregelError

_REMEDY = "pip install 'graphframes-py>=0.12,<0.13', or install the extra `graphframes`. No JAR is needed"

try:
    import graphframes
except ImportError as error:
    raise PregelError(f"pregel_dataflow.graphframes cannot import graphframes-py ({error}): {_REMEDY}") from None
if not (_version := getattr(graphframes, "__version__", "an older one")).startswith("0.12."):
    raise PregelError(f"pregel_dataflow.graphframes builds on GraphFrames 0.12, but found {_version}: {_REMEDY}")

GraphFrame: Any = graphframes.GraphFrame
AggregateNeighbors: Any = graphframes.graphframe.AggregateNeighbors
RandomWalkEmbeddings: Any = graphframes.graphframe.RandomWalkEmbeddings


def rebound(function: Any, **names: Any) -> Callable[..., Any]:
    """Returns a copy of one of their functions that sees these globals, such as our class for `GraphFrame`."""
    copy = FunctionType(function.__code__, function.__globals__ | names, None, function.__defaults__)
    copy.__doc__ = function.__doc__
    return copy
