"""A cluster without Spark, on which tests lose, repeat and kill what they like.

Its tasks are threads, and its sockets are real.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pregel_dataflow as pregel
from pregel_dataflow.cluster.threads import Threads
from pregel_dataflow.plan.graphs import Load
from pregel_dataflow.worker.worker import RunContext


class Killed(BaseException):
    """Ends a task without a word."""


class FaultyCluster(Threads):
    """It has so many slots, of which maybe fewer are free. Until a test asks for a fault, it has none."""

    remote = True

    def __init__(self, slots=2, free=99, executors=None):
        """`executors` has the name of each task's executor, as in "aab". By default no two tasks share one."""
        super().__init__()
        self.executor_of = executors and executors.__getitem__
        self._slots, self._free = slots, threading.Semaphore(free)
        self._is_victim, self._copies = None, 1
        self._in_span = False
        self.before_span = lambda inboxes: None
        """Each task of a span calls this with its input, before it meets the others."""
        self.before_step = lambda superstep, block: None
        """The tasks of a span call this before each stage on each block."""

    def graph(self, *tables, **options):
        """Returns a graph whose local runner is this cluster, as is that of the graphs derived from it."""
        graph = pregel.Graph(*tables, **options)
        graph._plan.operation = _LoadOn(graph._plan.operation.tables, graph._plan.operation.builder, self)
        return graph

    def harm(self, is_victim, copies):
        """The next record that matches is delivered so many times: 0 to lose it, and 2 to repeat it."""
        self._is_victim, self._copies = is_victim, copies

    def strike(self, fault, supersteps, block, times=1):
        """Raises the fault in the span's task that has the block, so many times in each of the supersteps."""
        left = dict.fromkeys(supersteps, times)

        def raise_fault(superstep, index):
            if index == block and left.get(superstep):
                left[superstep] -= 1
                raise fault

        self.before_step = raise_fault

    def slots(self):
        return self._slots

    def broadcast_code(self, context):
        return super().broadcast_code(_WatchedContext(**vars(context), cluster=self))

    def exchange(self, task, sources, count=None):
        def span_task(inboxes):
            self.before_span(inboxes)
            return task(inboxes)

        self._in_span = count is not None
        return super().exchange(span_task if self._in_span else task, sources, count)

    def map(self, function, items):
        def task(item):
            with self._free:
                try:
                    return function(item)
                except Killed:
                    raise RuntimeError("Python worker exited") from None

        with ThreadPoolExecutor(len(items) or 1) as pool:
            return list(pool.map(task, items))

    def _exchanged(self, task, items, blocks):
        exchanged = super()._exchanged(task, items, blocks)
        for records in [*exchanged.handle.data.values(), exchanged.replies] if self._is_victim else ():
            for at, record in enumerate(records):
                if self._is_victim(record):
                    records[at : at + 1], self._is_victim = [record] * self._copies, None
                    return exchanged
        return exchanged


@dataclass(frozen=True)
class _WatchedContext(RunContext):
    cluster: FaultyCluster = None

    def step(self, stage, owned):
        if self.cluster._in_span:
            self.cluster.before_step(stage.superstep, owned.block.index)
        return super().step(stage, owned)


@dataclass(frozen=True, eq=False)
class _LoadOn(Load):
    cluster: FaultyCluster

    def load(self, place):
        return super().load(SimpleNamespace(cluster=lambda: self.cluster))


def graph_on(slots, *tables, **options):
    return FaultyCluster(slots).graph(*tables, **options)
