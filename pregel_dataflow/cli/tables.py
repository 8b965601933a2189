"""Reads further files whose ids are those of a graph that a command already has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.reading import graph_in
from pregel_dataflow.api.rows import Rows
from pregel_dataflow.io.options import ReadOptions
from pregel_dataflow.io.places import needs_spark
from pregel_dataflow.io.reading import path_list
from pregel_dataflow.spark.session import active_session


def graph_beside(graph: Graph, path: str, of_edges: bool, options: ReadOptions) -> Graph:
    """Returns the graph of the edges or of the vertices in a file. Ids that look like numbers stay text if need be."""
    parts = getattr(graph._types.id, "names", None)
    if parts and of_edges and not options.src:
        options = replace(options, src=[f"src_{x}" for x in parts], dst=[f"dst_{x}" for x in parts])
    options = replace(
        options, id=options.id or parts, id_type=options.id_type or (str if graph.id_type is str else None)
    )
    session = graph._plan.home.session or (active_session() if needs_spark(path) else None)
    files = (path_list(path), []) if of_edges else ([], path_list(path))
    return graph_in(*files, options, session)[0]


def edges_in(path: str, graph: Graph, value: Sequence[str]) -> Rows:
    return graph_beside(graph, path, True, ReadOptions(edge_value=value, directed=True)).edges


def labels_in(path: str, graph: Graph) -> Rows:
    """Reads a table of ids and their labels, as `--output` writes it."""
    listed = graph_beside(graph, path, False, ReadOptions())
    if "component" in listed.unused_columns:
        listed = graph_beside(graph, path, False, ReadOptions(vertex_value="component"))
    return listed.vertices if listed.vertex_type else listed.vertices.with_input()
