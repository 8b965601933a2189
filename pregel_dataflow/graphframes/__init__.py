"""GraphFrames' Python API without its JAR. Write `pregel_dataflow.graphframes` wherever an import has `graphframes`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pregel_dataflow.graphframes.graphframe import GraphFrame

__all__ = ["GraphFrame"]


def __getattr__(name: str) -> Any:
    """Imports late, since workers import the programs in this package and need not have graphframes-py."""
    if name != "GraphFrame":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pregel_dataflow.graphframes.graphframe import GraphFrame

    return GraphFrame
