"""The class that users subclass, and the objects that its methods receive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from pregel_dataflow.model.reductions import Aggregator

    VertexId: TypeAlias = Any
    EdgeValue: TypeAlias = Any
else:

    class VertexId:
        """Marks a parameter, value or message that holds an id: an int, a str or whatever the graph has."""

    class EdgeValue:
        """Marks a value, message or row that holds the value of an edge, of whatever type the graph has."""


V = TypeVar("V")
M = TypeVar("M")
M_contra = TypeVar("M_contra", contravariant=True)


class Edge(Protocol[M_contra]):
    """One edge, seen from the vertex that holds it."""

    value: Any

    @property
    def target(self) -> VertexId:
        """The id of the vertex at the other end."""

    @property
    def incoming(self) -> bool:
        """Whether the edge points at this vertex. It can be True only if `direction` is "in" or "both"."""

    def send(self, message: M_contra) -> None:
        """Send a message to the other end."""


class Vertex(Protocol[V, M_contra]):
    """One vertex during one call of `compute`."""

    value: V

    @property
    def id(self) -> VertexId: ...

    @property
    def edges(self) -> Sequence[Edge[M_contra]]:
        """The edges that the program's `direction` asks for, in order of their targets."""

    @property
    def out_degree(self) -> int: ...

    @property
    def superstep(self) -> int:
        """The number of this superstep, from 0."""

    @property
    def num_vertices(self) -> int: ...

    @property
    def num_edges(self) -> int:
        """The sum of all out-degrees, so an undirected edge counts at both ends."""

    def random(self) -> float:
        """The next number in [0, 1) of a stream that depends only on the seed, superstep and id."""

    def send(self, target: VertexId, message: M_contra) -> None:
        """Send a message to the vertex with this id, which need not be a neighbour."""

    def send_to_neighbors(self, message: M_contra) -> None:
        """Send along each of `edges`."""

    def vote_to_halt(self) -> None:
        """Sleep until a message arrives."""

    def aggregate(self, name: str, value: Any) -> None:
        """Give a value to the aggregator of that name. Vertices read the total in the next superstep."""

    def aggregated(self, name: str) -> Any:
        """What the previous superstep aggregated, or what the master set."""

    def emit(self, row: Any) -> None:
        """Add a row to `Result.emitted`."""

    def add_edge(self, target: VertexId, value: Any = 1) -> None:
        """Add an out-edge at once."""

    def remove_edge(self, target: VertexId) -> None:
        """Remove all out-edges to `target` at once."""

    def remove(self) -> None:
        """Remove this vertex and its out-edges at once. What it has sent is still delivered."""

    def request_add_vertex(self, id: VertexId, value: V | None = None) -> None:
        """Add a vertex at the barrier. Without a value, it gets `initial_value`."""

    def request_remove_vertex(self, id: VertexId) -> None:
        """Remove a vertex and its out-edges after this superstep. The edges into it stay."""

    def request_add_edge(self, src: VertexId, dst: VertexId, value: Any = 1) -> None:
        """Add an edge after this superstep."""

    def request_remove_edge(self, src: VertexId, dst: VertexId) -> None:
        """Remove all edges from `src` to `dst` after this superstep."""


class Step(Protocol):
    """What `Program.master` sees of the coming superstep."""

    @property
    def superstep(self) -> int:
        """The number of this superstep, from 0."""

    @property
    def num_vertices(self) -> int:
        """The number of vertices, not counting those that messages in transit will create."""

    @property
    def num_edges(self) -> int:
        """The sum of all out-degrees, as for a vertex."""

    def aggregated(self, name: str) -> Any:
        """What the vertices gave to the aggregator of that name in the previous superstep."""

    def set(self, name: str, value: Any) -> None:
        """Replace what vertices read from an aggregator in this superstep."""

    def halt(self) -> None:
        """End the run before this superstep."""


class Program(Generic[V, M]):
    """A vertex program with values of type V and messages of type M.

    Dataclass fields are its parameters. Other methods are helpers that `compute` may call.
    A type variable left open in V or M stands for the type of the graph's vertex values.
    """

    combiner: Any = None
    """A `Reduction`, or a method `(self, a, b)`, that may merge messages to one vertex."""

    aggregators: Mapping[str, Aggregator] = {}

    direction: str = "out"
    """Which edges `vertex.edges` holds: "out", "in" or "both"."""

    monotone: bool = False
    """True promises that the answer does not depend on when messages arrive, as in shortest paths.

    With a partitioner, a block then delivers its own messages at once until it has none, all in one superstep.
    Such extra calls in superstep 0 see `superstep` as 1.
    """

    sequential: bool = False
    """True says that one vertex gathers a small graph and works on it alone, as the last step of `leiden` does.

    Machine code then lets that vertex make any amount of objects. Otherwise it hands over to the interpreter at 2 GiB.
    """

    edge_type: Any = None
    """The type of edge values, if it is not that of the input."""

    row_type: Any = object
    """The type of emitted rows. It declares the columns of `Result.emitted`."""

    missing_source: str = "create"
    """What an edge requested from a missing vertex does: "create", "drop" or "raise"."""

    missing_target: str = "create"
    """What a message to a missing vertex does: "create", "drop" or "raise"."""

    _may_race = True
    """Whether the interpreter may be timed on a few vertices. One vertex of a pattern could take it hours."""

    def compute(self, vertex: Vertex[V, M], messages: Sequence[M]) -> None:
        """Run one active vertex for one superstep."""
        raise NotImplementedError

    def initial_value(self, vertex: Vertex[Any, M]) -> V:
        """The value that a vertex starts with. Here `vertex.value` is its input value, or None.

        Without this method, vertices start with their input values. If the graph has none, or the vertex
        is created during the run, it starts with the zero of V: 0, "", an empty list, None, its own id.
        """
        raise NotImplementedError

    def master(self, step: Step) -> None:
        """Run on the driver before each superstep."""

    def on_competing_additions(self, id: VertexId, values: Sequence[V | None]) -> V | None:
        """Choose among several additions of one vertex, given in order of the requesting ids."""
        return values[0]

    def on_existing_vertex(self, id: VertexId, current: V, requested: V | None) -> V:
        """The value of a vertex that is added although it exists."""
        return current

    def on_missing_source(self, id: VertexId) -> str:
        """Choose "create", "drop" or "raise" for the edges requested from one missing vertex."""
        return self.missing_source

    def on_missing_target(self, id: VertexId) -> str:
        """Choose "create", "drop" or "raise" for the messages to one missing vertex."""
        return self.missing_target


def overrides(program: Program[Any, Any], method: str) -> bool:
    return getattr(type(program), method) is not getattr(Program, method)
