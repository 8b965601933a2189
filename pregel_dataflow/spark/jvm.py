"""RDDs of plain bytes, joined in the JVM.

PySpark's own `partitionBy`, `union` and `zip` each pass the data through Python once more. These are the
JVM classes beneath them. A shuffle has a partition for each task, and a last one for the driver.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import RDD, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame

from pregel_dataflow.spark.jobs import slots_of
from pregel_dataflow.spark.shipping import shipped

_pickling = threading.Lock()
"""PySpark collects a function's broadcasts in one registry for each context."""


def despite_lost_executors() -> AbstractContextManager[None]:
    """Ignores Java errors while data is freed. That asks every executor, and a lost one has lost its data anyway."""
    return suppress(Py4JJavaError)


class Jvm:
    """Calls Spark's JVM classes for one session. The RDDs that its methods take and return are Java RDDs of bytes."""

    def __init__(self, session: Any) -> None:
        self.session, self.context = session, session.sparkContext
        spark = self.context._jvm.org.apache.spark
        self._spark, self._pairwise = spark, spark.api.python.PairwiseRDD
        self._values, self._prune = spark.api.python.PythonRDD.valueOfPair, spark.rdd.PartitionPruningRDD.create
        self._java_rdd, self._binary = spark.api.java.JavaRDD, spark.sql.Encoders.BINARY()
        self._bytes_tag = self._binary.clsTag()
        # Our shuffles carry only bytes. Kryo would be set up anew for each pair of tasks, which takes milliseconds.
        # Without the reset, Java's serializer would keep the last hundred packets of each stream in the heap.
        own_settings = spark.SparkConf(False).set("spark.serializer.objectStreamReset", "1")
        self._serializer = spark.serializer.JavaSerializer(own_settings)
        self._layouts: dict[int, tuple[Any, Any, Any]] = {}
        self.is_local = self.context._jsc.sc().isLocal()
        self.encrypts_disks = self.context._jsc.sc().conf().getBoolean("spark.io.encryption.enabled", False)

    @property
    def stopped(self) -> bool:
        return self.context._jsc is None or bool(self.context._jsc.sc().isStopped())

    def rehearse(self) -> None:
        """Tries each private call that we use, without running a job."""
        rdd, shuffle = self.shuffle(self.python(self.empty(1), iter), 1)
        self.unpersist(
            self.persist(self.anywhere(self.of_tasks(self.united([rdd] * 3), 1)), StorageLevel.DISK_ONLY, "pregel")
        )
        self.second_vote(self.from_frame(self.to_frame(rdd)))
        self.executors()
        self.placed(rdd, ["executor_host_0"])
        slots_of(self.session)
        self.drop_shuffle(shuffle)

    def python(self, rdd: Any, function: Callable[..., Iterator[bytes]], *extra: Any) -> Any:
        """Maps `function(*extra, partition, packets)` over the partitions. The result keeps the partitioner."""
        with _pickling:
            mapped: Any = self._wrapped(rdd).mapPartitionsWithIndex(shipped(function, *extra), True)
            mapped._bypass_serializer = True
            return mapped._jrdd

    def shuffle(self, rdd: Any, tasks: int) -> tuple[Any, int]:
        """Shuffles an RDD in which keys and packets alternate. Returns the packets by task, and the shuffle's id."""
        pairs = self._pairwise(rdd.rdd()).asJavaPairRDD().partitionBy(self._layout(tasks)[0])
        shuffle = pairs.rdd().setSerializer(self._serializer).dependencies().head().shuffleId()
        return self._values(pairs), shuffle

    def united(self, rdds: Sequence[Any]) -> Any:
        """Returns the union of the RDDs, which is partition by partition if all have the same partitioner."""
        if len(rdds) <= 2:
            return rdds[0].union(rdds[1]) if rdds[1:] else rdds[0]
        parts = self.context._jvm.PythonUtils.toSeq([each.rdd() for each in rdds])
        return self.context._jsc.sc().union(parts, self._bytes_tag).toJavaRDD()

    def of_tasks(self, rdd: Any, tasks: int) -> Any:
        """Returns the RDD without the driver's partition, which would cost a task."""
        return self._pruned(rdd, self._layout(tasks)[1])

    def anywhere(self, rdd: Any) -> Any:
        """Returns the RDD with no locality preference, by having it prefer all hosts."""
        if self.is_local:
            return rdd
        hosts = {executor.host() for executor in self.context._jsc.sc().statusTracker().getExecutorInfos()}
        return self._preferring(rdd, list(hosts))

    def placed(self, rdd: Any, executors: Sequence[str]) -> Any:
        """Returns the RDD with a preference for one executor for each partition."""
        parts, start = [], 0
        for executor, run in groupby(executors):
            end = start + len(list(run))
            parts.append(self._preferring(self._pruned(rdd, self._among(start, end)), [executor]))
            start = end
        return self.united(parts)

    def second_vote(self, rdd: Any) -> list[Any]:
        """Returns an empty RDD that doubles the weight of `rdd`'s hosts, since a union runs where most parts lie."""
        return [] if self.is_local else [rdd.sample(False, 0.0, 0)]

    def executors(self) -> int:
        return max(len(self.context._jsc.sc().statusTracker().getExecutorInfos()) - 1, 1)  # one is the driver

    def for_driver(self, rdd: Any, tasks: int) -> list[bytes]:
        # Spark reads the class file of each closure in a job, and this call has the fewest.
        found = self._pruned(rdd, self._layout(tasks)[2]).collectAsync().get()
        return [bytes(found.get(at)) for at in range(found.size())]

    def collect(self, rdd: Any) -> list[bytes]:
        return self._wrapped(rdd).collect()

    def empty(self, partitions: int) -> Any:
        return self.context._jsc.parallelize(self.context._jvm.java.util.ArrayList(), partitions)

    def from_frame(self, frame: Any) -> Any:
        return getattr(frame._jdf, "as")(self._binary).javaRDD()

    def to_frame(self, rdd: Any) -> Any:
        return DataFrame(self.session._jsparkSession.createDataset(rdd.rdd(), self._binary).toDF(), self.session)

    def persist(self, rdd: Any, level: StorageLevel, name: str) -> Any:
        return rdd.setName(name).persist(self.context._getJavaStorageLevel(level))

    def unpersist(self, rdd: Any) -> None:
        if not self.stopped:
            with despite_lost_executors():
                rdd.unpersist(True)

    def drop_shuffle(self, shuffle: int) -> None:
        """Removes a shuffle's files at once. Spark would wait for a garbage collection, which may never come."""
        if not self.stopped and (cleaner := self.context._jsc.sc().cleaner()).isDefined():
            cleaner.get().doCleanupShuffle(shuffle, True)

    def _preferring(self, rdd: Any, places: list[str]) -> Any:
        """Gives all partitions that preference, by a Cartesian product with one row that has it."""
        to_seq, pair = self.context._jvm.PythonUtils.toSeq, self.context._jvm.scala.Tuple2
        one = self.context._jsc.sc().makeRDD(to_seq([pair(b"", to_seq(places))]), self._bytes_tag)
        return rdd.cartesian(one.toJavaRDD()).keys()

    def _among(self, start: int, end: int) -> Any:
        """Returns a Scala predicate for the partitions from `start` to before `end`."""
        return self.context._jvm.scala.runtime.RichInt(start).until(end).toSet()

    def _pruned(self, rdd: Any, partitions: Any) -> Any:
        return self._java_rdd(self._prune(rdd.rdd(), partitions), self._bytes_tag)

    def _wrapped(self, rdd: Any) -> RDD[bytes]:
        return RDD(rdd, self.context, NoOpSerializer())

    def _layout(self, tasks: int) -> tuple[Any, Any, Any]:
        """Returns the partitioner, and Scala predicates for the tasks' partitions and for the driver's."""
        if tasks not in self._layouts:
            indices, last = self._among(0, tasks), self._among(tasks, tasks + 1)
            self._layouts[tasks] = self._spark.HashPartitioner(tasks + 1), indices, last
        return self._layouts[tasks]
