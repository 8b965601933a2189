"""The matches of a pattern, which are found when they are counted or selected."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import pregel_dataflow as pregel
from pregel_dataflow.api.options import checked_names
from pregel_dataflow.api.rows import Rows, _require_distinct
from pregel_dataflow.errors import PatternError, PregelError, ProgramError
from pregel_dataflow.model.types import INT
from pregel_dataflow.patterns import keys
from pregel_dataflow.patterns.catalog import Catalog
from pregel_dataflow.patterns.expressions import Expression
from pregel_dataflow.patterns.planning import Plan, plan_for
from pregel_dataflow.patterns.program import FILE_TITLE, program_for
from pregel_dataflow.patterns.query import Query, Request
from pregel_dataflow.patterns.sampling import Sample
from pregel_dataflow.patterns.shape import Variable
from pregel_dataflow.patterns.steps import Goal
from pregel_dataflow.plan.block_set import Arrangement, BlockSet
from pregel_dataflow.plan.table_view import VERTICES, ReadColumns, TableView
from pregel_dataflow.plan.tables import PlaceById
from pregel_dataflow.stats import RunStats
from pregel_dataflow.storage.facts import observed_types

_WORK_LIKE_COMPILING = 100_000
"""A plan that costs less is done interpreted before it would be compiled."""


class Matches:
    """What `match` returns. Each call of `count`, `count_by` or `select` is a run, and takes the options of `run`."""

    def __init__(self, graph: pregel.Graph, catalog: Catalog, run_options: Mapping[str, Any], **question: Any) -> None:
        """`question` has the other arguments of `match`."""
        self._graph, self._catalog, self._options = graph, catalog, checked_names(run_options, *question)
        self._request = Request.of(graph._snapshot, **question)
        self._query = Query(self._request, catalog, graph.directed)  # this shows a wrong name before a long load
        self._last: pregel.Result | None = None

    def count(self, **run_options: Any) -> int:
        """The number of matches. Parts of the pattern that nothing tests are multiplied, and not listed."""
        return int(self._run(None, (), run_options).aggregated["matches"])

    def count_by(self, variable: str, **run_options: Any) -> Rows:
        """The number of matches, as the column `count`, for each vertex that is this variable in any.

        If the variable can have several labels, an id is a pair of label and id.
        """
        if not isinstance(by := self._query.element(variable), Variable):
            raise PatternError(f"count_by takes a vertex of the pattern, and {variable!r} is an edge")
        result, catalog = self._run(variable, (), run_options), self._catalog
        labels = by.labels or by.declared or frozenset([0])
        read = partial(_counts, catalog, labels, result._view.read)
        view = TableView(keys.id_type(catalog, labels), VERTICES, INT, read, name="count")
        placed = PlaceById(result._reference).apply(view) if catalog.has_keys else (result._reference, view)
        return Rows(*placed, result._input_columns)

    def select(self, *columns: str, **run_options: Any) -> Rows:
        """A row for each match, in no particular order.

        "p.amount" gives the column `p_amount`, and "p" gives all columns of p. Without any, all variables give all
        theirs. Over a variable-length part each column is a list, with an item for each edge.
        """
        names = columns or [name for name, element in self._query.shape.named.items() if self._is_matched(element)]
        if not names:
            raise PatternError("the pattern names no vertex or edge, so there is nothing to select. Use count()")
        _columns_of(self._query, names)
        return self._run(None, names, run_options).emitted

    def explain(self, *columns: str) -> str:
        """The plan for counting, or for selecting these columns, with its estimates. It loads the graph."""
        return self._planned(None, columns, self._options)[0].explain()

    @property
    def stats(self) -> RunStats:
        """The statistics of the last run."""
        return self._last_run.stats

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write a page about the last run, as `Result.save_report` does."""
        self._last_run.save_report(path)

    def __repr__(self) -> str:
        return f"<Matches of {self._request.pattern.text!r}>"

    @property
    def _last_run(self) -> pregel.Result:
        if self._last is None:
            raise PregelError("nothing has run yet; call count, count_by or select first")
        return self._last

    def _is_matched(self, element: Any) -> bool:
        return element in self._query.shape.variables or element in self._query.shape.links

    def _planned(
        self, by: str | None, names: Sequence[str], options: Mapping[str, Any]
    ) -> tuple[Plan, Goal, dict[str, Expression], pregel.Graph]:
        scratch = options.get("scratch") and os.fspath(options["scratch"])
        place = self._graph._plan.home.chosen(options.get("runner", "auto"), scratch)
        if place.runner == "beam":
            raise PregelError("patterns run on the local, spark and dataframe runners, and not on beam")
        graph = self._graph._directed(place)
        blocks: BlockSet = graph._load(place)
        # Only the loaded graph shows which columns have nulls. Telling the run saves it a second compilation.
        graph = copy.copy(graph)
        graph._types = observed_types(graph._types, blocks.facts)
        catalog = replace(self._catalog, types=graph._types)
        query = Query(self._request, catalog, self._graph.directed)
        columns = _columns_of(query, names)
        variable: Any = by and query.element(by)
        goal = Goal(frozenset(slot for column in columns.values() for slot in column.slots), variable)
        draw = partial(Sample.of_block, catalog, blocks.placement.blocks)
        sample = blocks.remember("sample", lambda: Sample.joined(blocks.survey(draw, Arrangement("both", True))))
        return plan_for(query, goal, sample), goal, columns, graph

    def _run(self, by: str | None, names: Sequence[str], run_options: Mapping[str, Any]) -> pregel.Result:
        options = self._options | checked_names(run_options)
        plan, goal, columns, graph = self._planned(by, names, options)
        options = {"compile": plan.cost > _WORK_LIKE_COMPILING and "auto", "trace": False} | options
        try:
            self._last = pregel.run(program_for(plan, goal, columns), graph, **options)
        except ProgramError as error:
            if self._guard_the_failed(error):
                return self._run(by, names, run_options)
            raise _in_the_users_terms(error) from error
        if not self._last.converged:
            raise PregelError(f"the search reached max_supersteps={options['max_supersteps']}, and has no answer yet")
        self._last._aggregates_are_inner = True
        return self._last

    def _guard_the_failed(self, error: ProgramError) -> bool:
        """Makes a condition that has failed wait for those before it, as in Python. Returns whether that is news."""
        before = self._query.conditions
        failed = {x.text for x in before if f": ({x.text})" in str(error)}  # its traceback quotes the condition
        self._request = replace(self._request, guarded=self._request.guarded | failed)
        self._query = Query(self._request, self._catalog, self._graph.directed)
        return [x.text for x in before] != [x.text for x in self._query.conditions]


def _columns_of(query: Query, names: Sequence[str]) -> dict[str, Expression]:
    found: list[tuple[str, Expression]] = []
    for name in names:
        if not isinstance(name, str):
            raise PatternError(f"select takes names, as in select('a.id', 'p.amount'), not {name!r}")
        variable, _, attribute = (name, "", "") if name in query.shape.named else name.partition(".")
        element = query.element(variable)
        wanted = [attribute] if attribute else query.expressions.usual_columns(element)
        found += [(f"{variable}_{each}", query.expressions.column(element, each)) for each in wanted]
    _require_distinct([title for title, _ in found])
    return dict(found)


def _counts(catalog: Catalog, labels: frozenset[int], read: ReadColumns, records: Sequence[Any]) -> list[pa.Array]:
    ids, states = read(records)
    has_any = pc.greater(counts := states.field("count"), 0)
    return [keys.ids_in(catalog, labels, ids.filter(has_any)), counts.filter(has_any)]


def _in_the_users_terms(error: ProgramError) -> PregelError:
    """Words an error of the pattern's program as one of the condition that has raised it."""
    if not (failure := re.match(r"(?s)(?:compute|initial_value) failed at .*?: (\w+: .*)", str(error))):
        return error
    cause, *frames = re.split(r"\n(?=  File )", failure[1])
    if not (own := [frame for frame in frames if f'"<{FILE_TITLE} ' not in frame]):
        return PregelError("there are too many matches to count in 64 bits") if "64" in cause else error
    hint = ""
    if "NoneType" in cause:
        hint = "\nA missing property is None. Test for that first, as in p.amount is not None and p.amount > 100"
    return ProgramError("\n".join([f"a condition failed: {cause}", *own]) + hint)
