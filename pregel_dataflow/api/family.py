"""How each graph is made, what is loaded of it, and when that is freed."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

from pregel_dataflow.api.runners import Place, home_of
from pregel_dataflow.errors import PregelError
from pregel_dataflow.runtime.block_set import BlockSet

_lock = threading.RLock()
_numbers = itertools.count()


class Node:
    """A graph without its `Graph`, so that it shows when the user no longer has that, and so cannot close it.

    Blocks stay while their graph is open, or any that was made from it, since Spark may have to compute those again.
    """

    def __init__(self, make: Callable[[Place], BlockSet], parents: Sequence[Node], inputs: Sequence[Place]) -> None:
        self.make, self.parents, self._number = make, list(parents), next(_numbers)
        self.home: Place = home_of([*(parent.home for parent in parents), *inputs])
        self.user: Callable[[], object | None] = lambda: None
        self.held: dict[Place, Any] = {}
        self._children: weakref.WeakSet[Node] = weakref.WeakSet()
        self._cached_children: set[Node] = set()
        self._closed, self._lock = False, threading.RLock()
        with _lock:
            for parent in parents:
                parent._children.add(self)

    @property
    def place(self) -> Place:
        """For work that names no runner: where it or its origin was loaded last."""
        node = self
        while not (places := [x for x in list(node.held) if x.runner != "beam"]) and node.parents:
            node = node.parents[0]
        is_fit = places and (node is self or places[-1].is_spark or not self.home.is_spark)
        return places[-1] if is_fit else self.home.chosen()

    def open(self, place: Place) -> Any:
        """For its user."""
        self._closed = False
        if place not in self.held:
            self._sweep(spared=self)
        return self.load(place)

    def load(self, place: Place) -> Any:
        """Built on the first call."""
        with self._lock:
            if (loaded := self.held.get(place)) is None:
                loaded = self.held[place] = self._on_beam(place) if place.runner == "beam" else self.make(place)
                if place.runner != "local":
                    self._note_cached()
            return loaded

    def close(self) -> None:
        """Also closes the graphs made from it that the user does not have, as those within a chain of calls."""
        with _lock:
            for node in (pending := [self]):
                node._closed = True
                pending += [x for x in node._children if x.user() is None and x.parents[0] is node]
        self._sweep()

    def _on_beam(self, place: Place) -> Any:
        if find_spec("apache_beam") is None:
            raise PregelError("the beam runner needs Apache Beam: pip install apache-beam")
        from pregel_dataflow.baseline.graph import BeamGraph

        return BeamGraph(lambda: self.load(Place()), place.pipeline_options)

    def _note_cached(self) -> None:
        """What must be freed must not be forgotten first."""
        with _lock:
            for node in (pending := [self]):
                for parent in (parent for parent in node.parents if node not in parent._cached_children):
                    parent._cached_children.add(node)
                    pending.append(parent)

    def _family(self) -> Iterator[Node]:
        """Each before those that it was made from."""
        found = {self}
        for node in (pending := [self]):
            pending += (new := {*node.parents, *node._children} - found)
            found |= new
        return iter(sorted(found, key=lambda node: -node._number))

    def _sweep(self, spared: Node | None = None) -> None:
        needed, doomed = {spared}, list[Any]()
        with _lock:
            for node in self._family():
                in_use = node.user() is not None or any(getattr(x, "in_use", False) for x in list(node.held.values()))
                if node in needed or (in_use and not node._closed):
                    needed |= {node, *node.parents}
                else:
                    doomed += reversed(node.held.values())
                    node.held = {}
                    for parent in node.parents:
                        parent._cached_children.discard(node)
        with ExitStack() as stack:
            for loaded in reversed(doomed):
                stack.callback(loaded.close)
