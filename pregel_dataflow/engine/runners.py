"""Chooses a runner, and has it load the graph."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from pregel_dataflow.backends.contract import LoadedGraph
from pregel_dataflow.backends.local import LocalGraph
from pregel_dataflow.backends.session import active_session, under_spark_submit
from pregel_dataflow.errors import PregelError
from pregel_dataflow.graph.graph import Graph
from pregel_dataflow.graph.tables import is_connect_frame, is_spark_frame

RUNNERS = ("local", "spark", "dataframe", "beam")


def choose(runner: str, graph: Graph) -> str:
    if runner not in ("auto", *RUNNERS):
        raise PregelError(f"runner must be one of auto, {', '.join(RUNNERS)}, not {runner!r}")
    if runner != "auto":
        return runner
    data = [table.data for table in graph._tables]
    if any(map(is_connect_frame, data)):
        return "dataframe"
    return "spark" if any(map(is_spark_frame, data)) or under_spark_submit() else "local"


def load(runner: str, graph: Graph, pipeline_options: Sequence[str], scratch: str | None = None) -> LoadedGraph:
    """The graph's blocks on this runner: built on the first call, and kept until the graph is closed."""

    def build() -> LoadedGraph:
        if runner == "local":
            return LocalGraph(graph)
        if runner == "beam":
            if find_spec("apache_beam") is None:
                raise PregelError("the beam runner needs Apache Beam: pip install 'pregel-dataflow[beam]'")
            from pregel_dataflow.backends.beam.graph import BeamGraph

            return BeamGraph(graph, pipeline_options)
        if runner == "dataframe":
            from pregel_dataflow.backends.dataframe.graph import FrameGraph

            return FrameGraph(graph, _session_of(graph), scratch)
        from pregel_dataflow.backends.spark.graph import SparkGraph

        return SparkGraph(graph, _session_of(graph))

    return graph._hold((runner, *pipeline_options, *filter(None, [scratch])), build)


def _session_of(graph: Graph) -> Any:
    frames = [table.data for table in graph._tables if is_spark_frame(table.data)]
    return frames[0].sparkSession if frames else active_session()
