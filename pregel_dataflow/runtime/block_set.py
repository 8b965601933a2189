"""A graph's blocks, built once on any transport and kept for all runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Protocol

from pregel_dataflow.blocks.build import DRIVER, Addressed, Builder, Built, Inboxes, require_mirrored
from pregel_dataflow.spark.failures import Retries, loss_in, may_be_loss
from pregel_dataflow.transports.contract import Held, Shared, Transport


class View(NamedTuple):
    """The blocks, with each vertex's edges of one direction."""

    held: Held
    facts: list[Built]


class Dependent(Protocol):
    """A run, whose result may need the blocks."""

    @property
    def abandoned(self) -> bool: ...

    def release(self) -> None: ...


class BlockSet:
    def __init__(self, transport: Transport, tables: Sequence[Any], builder: Callable[[int], Builder]) -> None:
        """`builder` takes the number of blocks that the transport suggests."""
        self.transport, self._tables, self._builder_for = transport, tables, builder
        self._views: dict[str, View] = {}
        self._sources: list[Held] = []
        self._runs: list[Dependent] = []
        self._lock = threading.RLock()
        try:
            self.facts = self.view("out").facts
        except BaseException:
            self.close()
            raise
        self.placement, self._builder_for = self._builder.placement, lambda _: self._builder

    def view(self, direction: str) -> View:
        with self._lock:
            retries = Retries()
            while direction not in self._views:
                try:
                    self._load_mirror(direction) if "out" in self._views else self._load()
                except Exception as error:  # PySpark gives a failed job one of several classes
                    if not (may_be_loss(error) and retries.allow(bool(loss_in(error)))):
                        raise
                    self.lose()
            return self._views[direction]

    def lose(self) -> None:
        """Blocks without lineage are loaded again when next needed."""
        with self._lock:
            if not self.transport.has_lineage:
                self._sources += [view.held for view in self._views.values()]
                self._views.clear()

    def admit(self, run: Dependent) -> None:
        """Also frees what earlier runs have left for results that are gone."""
        with self._lock:
            for old in [old for old in self._runs if old.abandoned]:
                self._runs.remove(old)
                old.release()
            self._runs += [run] * self.transport.remote

    def close(self) -> None:
        with self._lock, ExitStack() as stack:
            stack.callback(self.transport.close)
            for each in (*self._sources, *(view.held for view in self._views.values()), *self._runs):
                stack.callback(each.release)  # type: ignore[attr-defined]
            self._views.clear()

    def _load(self) -> None:
        with self.transport.jobs("pregel: load the graph"):
            self._builder, sources, rows = self.transport.split(self._tables, self._builder_for)
            self._sources += sources
            del sources
            self._build("out", partial(self._builder.require_rows, rows))

    def _load_mirror(self, direction: str) -> None:
        with self.transport.jobs("pregel: load the in-edges"):
            mirror = partial(_mirror, self.transport.share(self._builder), direction)
            self._sources.append(self.transport.exchange(mirror, [self._views["out"].held]).held)
            self._build(direction, partial(require_mirrored, direction, self.facts))

    def _build(self, direction: str, check: Callable[[list[Built]], None]) -> None:
        transport, builder = self.transport, self.transport.share(self._builder)
        self._follow(transport.exchange(partial(_index, builder), self._sources[-1:]).held)
        held, facts, _ = transport.cache(partial(_assemble, builder), self._sources[-1])
        self._follow(held)
        check(facts)
        self._views[direction] = View(self._sources.pop(), facts)

    def _follow(self, held: Held) -> None:
        while self._sources and not self.transport.has_lineage:
            self._sources.pop().release()
        self._sources.append(held)


def _mirror(builder: Shared, direction: str, inboxes: Inboxes) -> Addressed:
    for (block,) in inboxes.values():
        yield from builder.value.mirror(block, direction)


def _index(builder: Shared, inboxes: Inboxes) -> Addressed:
    for index, records in inboxes.items():
        yield from builder.value.index(index, records)


def _assemble(builder: Shared, inboxes: Inboxes) -> Addressed:
    for index, records in inboxes.items():
        yield from zip((index, DRIVER), builder.value.assemble(index, records), strict=True)
