"""A dataset is what a plan gives on a cluster: records for each block, which can be computed again if they are lost."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from pregel_dataflow.cluster.interface import Cluster, Handle, Read, Shared
from pregel_dataflow.errors import CHANGED_INPUT, GraphError
from pregel_dataflow.plan.pipeline import Pipeline
from pregel_dataflow.plan.recovery import with_retries
from pregel_dataflow.spark.failures import Loss
from pregel_dataflow.storage.ids import Placement

T = TypeVar("T")
CLOSED = "the graph is closed, and what this reads went with it; read the result before that"


class Dataset(ABC):
    """The blocks of a graph, the result of a run, or a table that was computed from those."""

    stands_alone = False
    """Whether the datasets that it was made from may be freed before it."""

    def __init__(self, cluster: Cluster, placement: Placement) -> None:
        self.cluster, self.placement = cluster, placement
        self.is_exported = False
        """Whether a Spark DataFrame reads it. Nothing tells us when the user is done with that."""
        self._exported: set[Handle] = set()

    @abstractmethod
    def sources(self, needs_block: bool) -> list[Handle]:
        """Returns its records, and computes them if need be. A result has its blocks too only if they are needed."""

    @abstractmethod
    def invalidate(self, loss: Loss | None) -> None:
        """Forgets the records that may be gone after such a loss, here and in its inputs."""

    @abstractmethod
    def free(self, in_use: bool) -> None:
        """Releases what it has cached. `in_use` says that the user may still read it."""

    def collect(self, read: Read[T], needs_block: bool) -> list[T]:
        return self.using(needs_block, partial(self.cluster.collect, partial(_read, self.cluster.share(read))))

    def to_spark(self, read: Read[pa.RecordBatch], needs_block: bool, schema: pa.Schema) -> Any:
        self.is_exported = self.cluster.remote
        shared = partial(_read, self.cluster.share(read))

        def export(sources: list[Handle]) -> Any:
            self._exported.add(sources[-1])
            return self.cluster.to_spark(shared, sources, schema)

        return self.using(needs_block, export)

    @property
    def is_needed_by_export(self) -> bool:
        return self.is_exported and not (self.stands_alone and self.cluster.frames_keep_records)

    @contextmanager
    def exporting_briefly(self) -> Iterator[None]:
        """The DataFrames that are made within it are not used afterwards, so they keep nothing cached."""
        was_exported = self.is_exported
        try:
            yield
        finally:
            if not was_exported:
                self.is_exported = False
                self.uncache_exports()

    def uncache_exports(self) -> None:
        while self._exported:
            self.cluster.uncache_export(self._exported.pop())

    def using(self, needs_block: bool, action: Callable[[list[Handle]], T], label: str = "read a table") -> T:
        """Calls the action on its records, and again after a loss."""
        return self._with_retries(label, lambda: action(self.sources(needs_block)), [Input(self, needs_block)])

    def _with_retries(self, label: str, action: Callable[[], T], inputs: Sequence[Input]) -> T:
        def attempt() -> T:
            with self.cluster.jobs(f"pregel: {label}"):
                return action()

        def prepare() -> None:
            for dataset, needs_block in inputs:
                dataset.sources(needs_block)

        return with_retries(self.cluster, label, attempt, lambda _, loss: self.invalidate(loss), prepare)


class Input(NamedTuple):
    dataset: Dataset
    needs_block: bool = True


def _read(reader: Shared, records: list[Any]) -> Any:
    return reader.value(records)


class Computed(Dataset, Generic[T]):
    """The output of a pipeline, which runs when that is first asked for.

    `make` runs the exchanges and returns a summary for the driver. If the output is lost and its second summary differs
    from the first, the user's input has changed, and that is an error.
    """

    def __init__(
        self,
        cluster: Cluster,
        placement: Placement,
        inputs: Sequence[Input],
        label: str,
        make: Callable[[Pipeline], T],
        private_inputs: Sequence[Dataset] = (),
    ) -> None:
        """Nothing else uses `private_inputs`, so they are freed with this dataset."""
        super().__init__(cluster, placement)
        self._inputs = [*inputs, *(Input(each, needs_block=False) for each in private_inputs)]
        self._label, self._make, self._private_inputs = label, make, private_inputs
        self._handles: list[Handle] = []
        """The output, and all that Spark may need to compute it again."""
        self._output: Handle | None = None
        self._summaries: list[T] = []
        self._on_loss: Callable[[Loss | None], object] = lambda loss: None
        self._lock = threading.RLock()

    @property
    def summary(self) -> T:
        if not self._summaries:
            self.sources()
        return self._summaries[0]

    def sources(self, needs_block: bool = False) -> list[Handle]:
        with self._lock:
            if not self._output or self._output.released:
                self._output = self._with_retries(self._label, self._compute, self._inputs)
            return [self._output]

    def forget_inputs(
        self, make: Callable[[Pipeline], T], on_loss: Callable[[Loss | None], object] | None = None
    ) -> None:
        """Drops the inputs. If the output is lost, `on_loss` is told, and `make` must do without them."""
        for dataset in self._private_inputs:
            dataset.free(False)
        self._inputs, self._private_inputs, self._make, self._on_loss = [], (), make, on_loss or self._on_loss

    def invalidate(self, loss: Loss | None) -> None:
        """Forgets the output if it may be gone.

        Spark's own lineage recovers only a dataset without inputs, since it cannot repeat a span or a task that had a
        locality miss.
        """
        if self._inputs:
            may_be_gone = loss is not Loss.WORKERS
        else:
            may_be_gone = loss is not Loss.STATE and not self.cluster.has_lineage
        if may_be_gone:
            self._output = None
            self._on_loss(loss)
            for dataset, _ in self._inputs:
                dataset.invalidate(loss)

    def free(self, in_use: bool) -> None:
        """Releases the handles, but not the output of an exported table, which Spark removes with the DataFrame."""
        spared = self._output if self.is_exported and self.cluster.has_lineage else None
        with self._lock, ExitStack() as stack:
            for dataset in self._private_inputs:
                stack.callback(dataset.free, False)
            for handle in self._handles:
                if handle is not spared:
                    stack.callback(handle.release)
            self._handles.clear()

    def _compute(self) -> Handle:
        pipeline = Pipeline(self.cluster, self._handles)
        self._summaries[1:] = [self._make(pipeline)]
        if self._summaries[-1] != self._summaries[0]:
            raise GraphError(CHANGED_INPUT)
        (output,) = pipeline.output
        pipeline.replace_output(output)
        return output
