"""GraphFrames: a pair of DataFrames, with the columns `id`, `src` and `dst`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pregel_dataflow.errors import GraphError, PregelError
from pregel_dataflow.storage.tables import is_spark_frame


def tables_of(graphframe: Any) -> tuple[Any, Any]:
    edges, vertices = getattr(graphframe, "edges", None), getattr(graphframe, "vertices", None)
    if not (is_spark_frame(edges) and is_spark_frame(vertices)):
        raise GraphError(f"from_graphframe takes a GraphFrame, not a {type(graphframe).__name__}")
    return edges, vertices


def graphframe_of(get_vertices: Callable[[], Any], get_edges: Callable[[], Any]) -> Any:
    """Returns a GraphFrame. The tables come from functions, so that Spark does not start if GraphFrames is missing."""
    try:
        from graphframes import GraphFrame
    except ImportError as error:
        raise PregelError(f"to_graphframe needs the extra 'graphframes', which is graphframes-py: {error}") from None
    vertices, edges = get_vertices(), get_edges()
    if edges.columns == ["src", "dst", "value"]:
        edges = edges.toDF("src", "dst", "weight")  # Graph looks for the name "weight" when it reads the edges back.
    try:
        return GraphFrame(vertices, edges)
    except Exception as error:
        if "ClassNotFoundException: org.graphframes" not in str(error):
            raise
        build = "spark3_2.12" if vertices.sparkSession.version.startswith("3.") else "spark4_2.13"
        raise PregelError(
            "this Spark session lacks GraphFrames' JAR. Start it with "
            f"--packages io.graphframes:graphframes-{build}:VERSION, where VERSION is that of graphframes-py. "
            "Without it, use pregel_dataflow.graphframes.GraphFrame(result.to_spark(), result.edges.to_spark())"
        ) from None
