"""GraphFrames' property graphs, whose `to_graphframe` gives our class."""

from typing import Any

from pregel_dataflow.graphframes._theirs import rebound
from pregel_dataflow.graphframes.graphframe import GraphFrame

# This comes second, so that a missing package gets the clear error.
from graphframes import pg  # isort: skip

__all__ = ["EdgePropertyGroup", "PropertyGraphFrame", "VertexPropertyGroup"]

EdgePropertyGroup, VertexPropertyGroup = pg.EdgePropertyGroup, pg.VertexPropertyGroup


class PropertyGraphFrame(pg.PropertyGraphFrame):  # type: ignore[misc]
    to_graphframe = rebound(pg.PropertyGraphFrame.to_graphframe, GraphFrame=GraphFrame)

    def projection_by(self, *args: Any, **kwargs: Any) -> "PropertyGraphFrame":
        projected = super().projection_by(*args, **kwargs)
        return PropertyGraphFrame(projected.vertex_property_groups, projected.edges_property_groups)
