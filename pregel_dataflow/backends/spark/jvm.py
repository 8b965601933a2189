"""RDDs of plain bytes, joined in the JVM.

PySpark's own `partitionBy`, `union` and `zip` each pass the data through Python once more. These are the
JVM classes beneath them. A shuffle has a partition for each block, and a last one for the driver.
"""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark import RDD, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame

from pregel_dataflow.backends.shipping import plain_error, shipped

_pickling = threading.Lock()
"""PySpark collects a function's broadcasts in one registry for each context."""


class Jvm:
    def __init__(self, session: Any) -> None:
        self.session, self.context = session, session.sparkContext
        spark = self.context._jvm.org.apache.spark
        self._spark, self._pairwise = spark, spark.api.python.PairwiseRDD
        self._values, self._prune = spark.api.python.PythonRDD.valueOfPair, spark.rdd.PartitionPruningRDD.create
        self._java_rdd, self._binary = spark.api.java.JavaRDD, spark.sql.Encoders.BINARY()
        self._bytes_tag = self._binary.clsTag()
        self._layouts: dict[int, tuple[Any, Any, Any]] = {}
        self.is_local = self.context._jsc.sc().isLocal()

    @property
    def stopped(self) -> bool:
        return self.context._jsc is None or bool(self.context._jsc.sc().isStopped())

    def python(self, rdd: Any, function: Callable[..., Iterator[bytes]], *extra: Any) -> Any:
        """`function(*extra, partition, frames)`. The result keeps the partitioner."""
        mapped: Any = self._wrapped(rdd).mapPartitionsWithIndex(shipped(function, *extra), True)
        mapped._bypass_serializer = True
        with _pickling:
            return mapped._jrdd

    def shuffle(self, rdd: Any, blocks: int) -> tuple[Any, int]:
        """Takes keys and frames in turn. Returns the frames by block, and the shuffle's id."""
        pairs = self._pairwise(rdd.rdd()).asJavaPairRDD().partitionBy(self._layout(blocks)[0])
        return self._values(pairs), pairs.rdd().dependencies().head().shuffleId()

    def of_blocks(self, rdd: Any, blocks: int) -> Any:
        """Without the driver's partition, which would cost a task."""
        return self._pruned(rdd, self._layout(blocks)[1])

    def for_driver(self, rdd: Any, blocks: int) -> list[bytes]:
        # Spark reads the class file of each closure in a job, and this call has the fewest.
        found = self._pruned(rdd, self._layout(blocks)[2]).collectAsync().get()
        return [bytes(found.get(at)) for at in range(found.size())]

    def collect(self, rdd: Any) -> list[bytes]:
        return self._wrapped(rdd).collect()

    def parallelize(self, items: list[bytes]) -> Any:
        count = max(1, min(len(items), self.context.defaultParallelism))
        return self.context.parallelize(items, count).map(bytes)._reserialize(NoOpSerializer())._jrdd

    def empty(self, partitions: int) -> Any:
        return self.context._jsc.parallelize(self.context._jvm.java.util.ArrayList(), partitions)

    def from_frame(self, frame: Any) -> Any:
        return getattr(frame._jdf, "as")(self._binary).javaRDD()

    def to_frame(self, rdd: Any) -> Any:
        return DataFrame(self.session._jsparkSession.createDataset(rdd.rdd(), self._binary).toDF(), self.session)

    def persist(self, rdd: Any, level: StorageLevel, name: str) -> Any:
        return rdd.setName(name).persist(self.context._getJavaStorageLevel(level))

    def drop_shuffle(self, shuffle: int) -> None:
        """Spark would wait for a garbage collection on the driver, which may never come."""
        cleaner = self.context._jsc.sc().cleaner()
        if cleaner.isDefined():
            cleaner.get().doCleanupShuffle(shuffle, True)

    @contextmanager
    def job(self, label: str) -> Iterator[None]:
        """Names the jobs within for the Spark UI, and cancels them if this thread is interrupted."""
        context, tag = self.context, f"pregel-{uuid.uuid4()}"
        before = context.getLocalProperty("spark.job.description")
        context.setLocalProperty("spark.job.description", label)
        context.addJobTag(tag)
        try:
            yield
        except BaseException as error:
            context.cancelJobsWithTag(tag)
            if plain := plain_error(error):
                raise plain from None
            raise
        finally:
            context.removeJobTag(tag)
            context.setLocalProperty("spark.job.description", before)

    def _pruned(self, rdd: Any, partitions: Any) -> Any:
        return self._java_rdd(self._prune(rdd.rdd(), partitions), self._bytes_tag)

    def _wrapped(self, rdd: Any) -> RDD[bytes]:
        return RDD(rdd, self.context, NoOpSerializer())

    def _layout(self, blocks: int) -> tuple[Any, Any, Any]:
        """The partitioner, and Scala functions that are true for the blocks' partitions and for the driver's."""
        if blocks not in self._layouts:
            number = self.context._jvm.scala.runtime.RichInt
            indices, last = number(0).until(blocks).toSet(), number(blocks).to(blocks).toSet()
            self._layouts[blocks] = self._spark.HashPartitioner(blocks + 1), indices, last
        return self._layouts[blocks]
