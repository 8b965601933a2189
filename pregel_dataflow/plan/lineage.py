"""A plan says how a graph or a table is made: by one operation, from the plans of its inputs.

Each plan caches its dataset at the places where it was computed. A dataset stays cached while the user can reach it,
or while an open graph stands on it, since Spark may have to compute that graph's blocks again.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pregel_dataflow.plan.dataset import Dataset
from pregel_dataflow.plan.place import Place, home_of

_lock = threading.RLock()
_numbers = itertools.count()
_closed_on_spark: set[Plan] = set()
"""Closed plans that stay cached for an open graph. The user may drop that graph, and so never close it."""


class Operation(ABC):
    """One way to make a graph or a table. Each subclass is a frozen dataclass, whose name `explain` shows."""

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Plan]:
        """The plans that it reads. The first is the one whose blocks it follows."""

    @property
    def places(self) -> Sequence[Place]:
        """The places of the tables that the operation reads."""
        return ()

    @property
    def details(self) -> str:
        return ""


class GraphOperation(Operation):
    @abstractmethod
    def load(self, place: Place) -> Dataset:
        """Builds the graph's blocks at that place."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A plan with its dataset at one place. While one that `Plan.refer` has made exists, that plan is in use."""

    plan: Plan
    place: Place
    dataset: Dataset

    def for_input(self) -> Reference:
        """Returns a reference for an operation to keep. It does not keep a graph in use, since that can be reloaded."""
        return Reference(self.plan, self.place, self.dataset) if self.plan.is_graph else self

    def current_dataset(self) -> Dataset:
        """Returns the dataset. A graph that has been closed since the reference was made is loaded again."""
        dataset: Dataset = self.plan.load(self.place) if self.plan.is_graph else self.dataset
        return dataset


class Plan:
    """A node in the lineage of graphs and tables: one operation, its inputs, and its cached dataset at each place."""

    def __init__(self, operation: Operation, home: Place | None = None) -> None:
        self.operation, self.inputs, self._number = operation, list(operation.inputs), next(_numbers)
        self.home: Place = home or home_of([*(plan.home for plan in self.inputs), *operation.places])
        """Where runner="auto" computes it."""
        self.datasets: dict[Place, Any] = {}
        self.owner: Callable[[], object | None] = lambda: None
        """A weak reference that is alive while the user has the `Graph`, and so is able to close it."""
        self._references: weakref.WeakSet[Reference] = weakref.WeakSet()
        self._consumers: weakref.WeakSet[Plan] = weakref.WeakSet()
        self._consumers_on_spark: set[Plan] = set()
        """Strong references to consumers that have data cached outside this process, which only `free` releases."""
        self._is_closed, self._load_lock = False, threading.RLock()
        with _lock:
            for plan in self.inputs:
                plan._consumers.add(self)

    @staticmethod
    def of_table(operation: Operation, place: Place, dataset: Dataset) -> Reference:
        """Returns a reference to a new plan for a table, which is computed only at that place."""
        with _lock:
            plan = Plan(operation)
            plan.home = home_of([plan.home, place])
            reference = plan.refer(place, dataset)
            plan._cache(place, dataset)
        plan.free_unused()
        return reference

    @property
    def is_graph(self) -> bool:
        return isinstance(self.operation, GraphOperation)

    @property
    def place(self) -> Place:
        """The place for work that names no runner: where this graph, or else what it comes from, was last loaded."""
        plan = self
        while not (places := [x for x in list(plan.datasets) if x.runner != "beam"]) and plan.inputs:
            plan = plan.inputs[0]
        suits = places and (plan is self or places[-1].is_spark or not self.home.is_spark)
        return places[-1] if suits else self.home.chosen()

    def refer(self, place: Place, dataset: Dataset) -> Reference:
        with _lock:
            self._references.add(reference := Reference(self, place, dataset))
        return reference

    def open(self, place: Place, load: Callable[[Place], Any] | None = None) -> Any:
        """Like `load`, for the user's own call. It undoes `close`, and first frees what nobody needs any more."""
        self._is_closed = False
        self.free_unused(spared=self)
        return self.load(place, load)

    def load(self, place: Place, load: Callable[[Place], Any] | None = None) -> Any:
        """Returns the graph's blocks at that place. The first call builds them, with `load` if that is given."""
        assert isinstance(self.operation, GraphOperation)
        with self._load_lock:
            if (dataset := self.datasets.get(place)) is None or (place.is_spark and dataset.cluster.has_ended):
                self._link(self.operation.inputs)
                self._cache(place, dataset := (load or self.operation.load)(place))
            return dataset

    def close(self) -> None:
        """Closes this graph, and those derived from it that the user does not hold, as within a chain of calls."""
        with _lock:
            for plan in (pending := [self]):
                plan._is_closed = True
                pending += [x for x in plan._consumers if x.owner() is None and x.inputs[0] is plan]
        self.free_unused()

    def explain(self) -> str:
        """Returns a numbered line for each operation. Inputs come first, and are named by their numbers."""
        numbers = {plan: number for number, plan in enumerate(_reachable([self], lambda plan: plan.inputs), 1)}
        lines = []
        for plan, number in numbers.items():
            inputs = ", ".join(f"#{numbers[each]}" for each in dict.fromkeys(plan.inputs))
            line = f"#{number} {type(plan.operation).__name__}" + (f"({inputs})" if inputs else "")
            line += f": {plan.operation.details}" if plan.operation.details else ""
            runners = ", ".join(place.runner for place in list(plan.datasets))
            lines.append(f"{line} [cached: {runners}]" if runners else line)
        return "\n".join(lines)

    def free_unused(self, spared: Plan | None = None) -> None:
        """Frees the datasets that nobody needs, among the plans that are connected to this one or to a closed one."""
        sessions = self._sessions
        # A plan that is freed may have held the last reference to its input, which then goes in the next round.
        while unused := self._take_unused(spared, sessions):
            with ExitStack() as stack:  # it frees each dataset before its inputs, and goes on after an error
                while unused:
                    dataset, in_use = unused.pop()
                    stack.callback(dataset.free, in_use)
                    if dataset.is_exported:
                        stack.callback(dataset.uncache_exports)

    @property
    def _in_use(self) -> bool:
        datasets = list(self.datasets.values())
        return bool(self.owner() or self._references or any(x.is_needed_by_export for x in datasets))

    @property
    def _stands_alone(self) -> bool:
        return bool(self.datasets) and all(dataset.stands_alone for dataset in list(self.datasets.values()))

    @property
    def _sessions(self) -> set[int]:
        """The identities of the Spark sessions in which it has a dataset."""
        return {id(dataset.cluster.session) for place, dataset in list(self.datasets.items()) if place.is_spark}

    def _link(self, inputs: Sequence[Plan]) -> None:
        with _lock:
            is_on_spark = any(self in plan._consumers_on_spark for plan in self.inputs)
            for plan in set(self.inputs) - set(inputs):
                plan._consumers.discard(self)
                plan._consumers_on_spark.discard(self)
            self.inputs = list(inputs)
            for plan in inputs:
                plan._consumers.add(self)
                plan._consumers_on_spark.update([self] * is_on_spark)

    def _skip_freed_parents(self, kept: set[Plan]) -> None:
        """Links a graph that stands alone past its freed parents, so that a long chain is not walked each time."""
        while (parent := self.inputs[0]) not in kept and parent.inputs and parent.owner() is None:
            if any(other in kept for other in parent._consumers if other is not self):
                return
            self._link(parent.inputs[:1])
            parent._link([])

    def _cache(self, place: Place, dataset: Any) -> None:
        with _lock:
            self.datasets[place] = dataset
            for plan in (pending := [self] if place.runner != "local" else []):
                for source in (source for source in plan.inputs if plan not in source._consumers_on_spark):
                    source._consumers_on_spark.add(plan)
                    pending.append(source)

    def _take_unused(self, spared: Plan | None, sessions: set[int]) -> list[tuple[Dataset, bool]]:
        """Takes the datasets that are to be freed out of their plans, newest first, each with whether it is in use."""
        with _lock:
            closed = [plan for plan in _closed_on_spark if plan._sessions & sessions]  # others may have ended
            plans = _reachable([self, *closed], lambda plan: [*plan.inputs, *plan._consumers])
            kept = set[Plan]()
            for plan in reversed(plans):
                if plan in kept or plan is spared or (plan.is_graph and plan._in_use and not plan._is_closed):
                    kept |= {plan} if plan._stands_alone else {plan, *plan.inputs}
            for plan in plans:  # a table in use stays with its graph, but does not keep the graph open
                if not plan.is_graph and plan._in_use and plan.inputs[0] in kept:
                    kept.add(plan)

            unused = []
            for plan in reversed([plan for plan in plans if plan not in kept]):
                unused += [(dataset, plan._in_use) for dataset in reversed(plan.datasets.values())]
                plan.datasets = {}
                for source in () if plan._consumers_on_spark else plan.inputs:  # a consumer may stand alone
                    source._consumers_on_spark.discard(plan)
            for plan in (plan for plan in kept if plan.is_graph and plan._stands_alone):
                plan._skip_freed_parents(kept)
            _closed_on_spark.difference_update(plans)
            _closed_on_spark.update(x for x in kept if x._is_closed and x._sessions)
            return unused


def _reachable(starts: Iterable[Plan], neighbors: Callable[[Plan], Iterable[Plan]]) -> list[Plan]:
    """Returns these plans and all that the links lead to, each after its inputs."""
    found = set(starts)
    for plan in (pending := list(found)):
        pending += (new := set(neighbors(plan)) - found)
        found |= new
    return sorted(found, key=lambda plan: plan._number)
