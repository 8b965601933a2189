"""What `run` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.rows import Rows
from pregel_dataflow.errors import PregelError
from pregel_dataflow.interop.graphframes import graphframe_of
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.plan.lineage import Reference
from pregel_dataflow.plan.table_view import TableView
from pregel_dataflow.stats import RunStats


@dataclass(frozen=True)
class Ran:
    spec: Spec
    graph: Graph
    mutated: bool


class Result(Rows):
    """The vertices' final values, and all else that a run left.

    supersteps: how many ran.
    converged: False if a cap stopped the run with work left.
    compiled: whether all of the program ran as machine code.
    aggregated: the final value of each aggregator, by name.
    stats: the times and counts of the run and of each superstep, from which its report is made.
    """

    def __init__(
        self,
        reference: Reference,
        ran: Ran,
        *,
        supersteps: int,
        converged: bool,
        compiled: bool,
        aggregated: Mapping[str, Any],
        stats: RunStats,
    ) -> None:
        super().__init__(reference, TableView.of_result(ran.spec, "vertices"), ran.graph._input_columns)
        self._ran = ran
        self.unknown_ids = 0
        """How many ids an algorithm has skipped because of `skip_unknown`."""
        self.supersteps = supersteps
        self.converged = converged
        self.compiled = compiled
        self.aggregated = aggregated
        self.stats = stats
        self._aggregates_are_inner = type(ran.spec.program).__module__.startswith("pregel_dataflow.algorithms.")

    @property
    def edges(self) -> Rows:
        """The final out-edges. An undirected edge is listed once from each of its ends."""
        ends = "directed" if self._ran.graph.directed or (self._ran.mutated and not self._ran.spec.gas) else "twice"
        view = replace(TableView.of_result(self._ran.spec, "edges"), ends=ends)
        return Rows(self._reference, view, self._input_columns)

    @property
    def emitted(self) -> Rows:
        """The rows that the program gave to `vertex.emit`, each exactly once."""
        return Rows(self._reference, TableView.of_result(self._ran.spec, "emitted"), self._input_columns)

    @property
    def graph(self) -> Graph:
        """A new graph of the final values and topology.

        If `compute` has changed edges or vertices, it is directed, since each end of an undirected edge changes alone.
        An edge whose target is not a vertex at the end is left out. Programs on it see the whole values of the
        edges, even if this run saw only one field.
        """
        old = self._ran.graph
        if not self._ran.mutated:
            return old.with_values(self).weighted_by(None)
        graph = Graph(self.edges, self, **old._layout)._with_only(self)
        graph._input_columns = old._input_columns
        return graph

    def to_graphframe(self) -> Any:
        """Returns the final graph as a GraphFrame.

        A plain edge value is named `weight`. Use it before the graph is closed.
        """
        if self._view.id.python is tuple:
            raise PregelError("GraphFrames has no composite ids; use to_spark()")
        return graphframe_of(self.to_spark, self.edges.to_spark)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write a page about the run: one HTML file that needs no other, and no network."""
        from pregel_dataflow.report import pages

        pages.save(pages.of_run(self, standalone=True), path)

    def _repr_html_(self) -> str:
        from pregel_dataflow.report import pages

        return pages.of_run(self, standalone=False)

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "stopped at the cap"
        mode = "compiled" if self.compiled else "interpreted"
        stats = self.stats
        return f"<Result of {stats.program}: {ending} after {self.supersteps} supersteps, {mode}, on {stats.runner}>"
