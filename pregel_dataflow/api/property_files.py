"""Makes a property graph from files."""

from __future__ import annotations

from typing import Any

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.property_graph import PropertyGraph
from pregel_dataflow.api.saving import Folder
from pregel_dataflow.errors import GraphError
from pregel_dataflow.interop.neo4j import exports, labelled
from pregel_dataflow.io import limits
from pregel_dataflow.io.files import local_files
from pregel_dataflow.io.places import needs_spark
from pregel_dataflow.io.reading import Paths, path_list
from pregel_dataflow.patterns.catalog import Catalog
from pregel_dataflow.plan.place import Place
from pregel_dataflow.spark.session import active_session, under_spark_submit


def read_property_graph(
    path: Paths, *, encoding: str = "utf-8", partitions: int | None = None, spark: Any = None
) -> PropertyGraph:
    """The graph that `PropertyGraph.save` has written there, or the one in an export of Neo4j.

    An export is CSV files on this machine: those that neo4j-admin imports, or APOC's one. `path` is a folder, a file, a
    glob or a list of those. With a SparkSession as `spark`, or with a URL, the graph is on Spark, and otherwise local.
    """
    paths = path_list(path)
    session = spark or (active_session() if under_spark_submit() else None)
    if graph := property_graph_in(paths, encoding, partitions, session):
        return graph
    is_saved = len(paths) == 1 and Folder.for_reading(paths[0], session).holds_graph()
    if is_saved:
        raise GraphError(f"{paths[0]} is a saved Graph, without labels. Use open_graph, and its match")
    raise GraphError(
        f"{', '.join(paths)} is neither a saved PropertyGraph nor an export of Neo4j, whose headers have "
        ":ID and :START_ID. For other tables, read them yourself and make a PropertyGraph"
    )


def property_graph_in(paths: list[str], encoding: str, partitions: int | None, session: Any) -> PropertyGraph | None:
    """Returns the property graph in these files, or None if they hold something else."""
    if len(paths) == 1 and (folder := Folder.for_reading(paths[0], session)).holds_graph():
        saved = folder.open(session, with_labels=True)
        if (described := saved.manifest.catalog) is None:
            return None
        return PropertyGraph._of(
            Graph._opened(saved, partitions, None), Catalog.from_description(described, saved.manifest.types)
        )
    if any(map(needs_spark, paths)):
        return None
    for path in (path for path in paths if not local_files(path)):
        raise GraphError(f"there is no file {path}")
    if not exports.is_export(files := [file for path in paths for file in local_files(path)], encoding):
        return None
    for file in files:
        limits.check_file(file)
    graph = PropertyGraph(*labelled.read(files, encoding), partitions=partitions)
    if session:  # so that runner="auto" means this session, though this process has read the files
        graph._graph._plan.home = Place.on(session)
    return graph
