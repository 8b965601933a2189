"""The graph that users make and pass to `run`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, Self, TypeVar

from pregel_dataflow.blocks import doubts, tables
from pregel_dataflow.blocks.build import Builder
from pregel_dataflow.blocks.ids import Placement
from pregel_dataflow.errors import GraphError
from pregel_dataflow.interop.graphframes import tables_of
from pregel_dataflow.interop.networkx import arguments_for, check_view
from pregel_dataflow.model.inference import id_type
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.model.types import FLOAT


class Closeable(Protocol):
    def close(self) -> None: ...


Held = TypeVar("Held", bound=Closeable)


class Graph:
    """Edges, and optionally vertices, for programs to run on.

    `edges` and `vertices` are each a Spark or pandas DataFrame, an Arrow table, or tuples:
    `(src, dst[, value])` and `(id[, value])`. Ids are all ints or all strings.

    `edge_value` and `vertex_value` name a column, or list several that together form the value. They default
    to columns named `weight` and `value`; an empty list asks for none. Edges with just the columns of `Result.edges`
    keep their `value`. An edge without one has the value 1.0. If that leaves a column unused, a program that reads
    edge values gets an InputWarning.

    `directed` is True by default.

    `partitions` is the number of blocks. `partitioner(id) % partitions` places a vertex; the default is a hash.

    The first run reads the input, once, and later runs reuse its blocks. `close`, or leaving a `with`
    statement, frees all that the graph and its runs have cached.
    """

    def __init__(
        self,
        edges: Any,
        vertices: Any = None,
        *,
        src: str = "src",
        dst: str = "dst",
        id: str = "id",
        edge_value: tables.ValueColumns = None,
        vertex_value: tables.ValueColumns = None,
        directed: bool | None = None,
        partitions: int | None = None,
        partitioner: Callable[[Any], int] | None = None,
    ) -> None:
        if partitions is not None and (not isinstance(partitions, int) or partitions < 1):
            raise GraphError(f"partitions must be a whole number of at least 1, not {partitions!r}")
        if vertices is None and vertex_value:
            raise GraphError(f"vertex_value names {vertex_value!r}, but no vertices were given")
        self.directed = directed is None or directed
        self.partitions = partitions
        self._partitioner = partitioner
        self._column_names = {
            "src": f"the edges' column {src!r}",
            "dst": f"the edges' column {dst!r}",
            "id": f"the vertices' column {id!r}",
        }
        unused: Sequence[str] = ()
        if any(cls.__module__.startswith("networkx.") for cls in type(edges).__mro__):
            unused = check_view(edges, directed)
        self._tables = [tables.select(edges, "edges", {"src": src, "dst": dst}, edge_value, "weight")]
        if vertices is not None:
            self._tables.append(tables.select(vertices, "vertices", {"id": id}, vertex_value, "value"))
        self._types = GraphTypes(
            id_type(tables.common_id_type(self._tables)),
            edge=self._tables[0].value_type or FLOAT,
            vertex=None if vertices is None else self._tables[1].value_type,
            found_in_edges=self._tables[0].found,
            found_in_vertices=None if vertices is None else self._tables[1].found,
        )
        doubt = "" if self._tables[0].value_type else doubts.of_unused(self._tables[0].unused)
        if unused and not self._tables[0].value_type:
            doubt = f"all are 1, since the view leaves out {', '.join(map(repr, unused))}. Use Graph.from_networkx"
        self._note_doubts(doubt, self._tables[1].unused if vertices is not None else (), edge_value)
        self._held: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    @classmethod
    def from_graphframe(cls, graphframe: Any, **options: Any) -> Self:
        """The graph of a GraphFrame's edges and vertices. `options` are those of `Graph`."""
        return cls(*tables_of(graphframe), **options)

    @classmethod
    def from_networkx(
        cls,
        network: Any,
        *,
        edge_value: tables.ValueColumns = None,
        vertex_value: tables.ValueColumns = None,
        partitions: int | None = None,
        partitioner: Callable[[Any], int] | None = None,
    ) -> Self:
        """A copy of a NetworkX graph or multigraph, directed if that is. Attributes stand for columns.

        An edge without a `weight` has 1, as in NetworkX. Any other attribute is null where it is missing.
        """
        return cls(**arguments_for(network, edge_value, vertex_value), partitions=partitions, partitioner=partitioner)

    @property
    def id_type(self) -> type:
        """`int` or `str`."""
        return self._types.id.python  # type: ignore[no-any-return]

    def close(self) -> None:
        """Free all that this graph and its runs have cached. A later run loads the graph again."""
        with self._lock, ExitStack() as stack:
            while self._held:
                stack.callback(self._held.popitem()[1].close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph: {kind}, {self.id_type.__name__} ids, edge values of {self._types.edge}>"

    def _note_doubts(self, of_edges: str, of_vertices: Sequence[str], edge_value: tables.ValueColumns) -> None:
        self._doubts = doubts.Doubts(
            of_edges if edge_value is None else "", of_vertices, tables.asks_for_none(edge_value)
        )

    def _builder(self, default_partitions: int) -> Builder:
        placement = Placement(self.partitions or default_partitions, self._partitioner)
        return Builder(self._types, placement, self.directed, len(self._tables) > 1, self._column_names)

    def _hold(self, key: Hashable, make: Callable[[], Held]) -> Held:
        """What a runner keeps for this graph until it is closed."""
        with self._lock:
            if key not in self._held:
                self._held[key] = make()
            held: Held = self._held[key]
            return held
