"""Asks a classic session about its executors. Each is named as a locality preference would name it."""

from __future__ import annotations

import re
from typing import Any

from pregel_dataflow.spark.assumptions import assuming

_ASSUMPTION = "scheduler's classes", "an executor's blocks may not be neighbours, and more messages travel"


def live(session: Any) -> list[str]:
    """Returns all executors, with those of one host together, or none if this Spark does not say."""

    def listed() -> list[str]:
        found = session.sparkContext._jsc.sc().statusStore().executorList(True)
        pairs = sorted((x.hostPort().rpartition(":")[0], x.id()) for x in map(found.apply, range(found.size())))
        return [f"executor_{host}_{id}" for host, id in pairs if id != "driver"]

    return assuming(session, *_ASSUMPTION, listed) or []


def caching(session: Any, rdd: Any, partitions: int) -> list[str | None]:
    """Returns an executor that has cached each partition of a Java RDD, or None for one that is nowhere."""
    context = session.sparkContext

    def known() -> list[str | None]:
        lines = context._jsc.sc().dagScheduler().getCacheLocs(rdd.rdd()).mkString("\n").split("\n")
        return [min(re.findall(r"executor_[^,)]+", line), default=None) for line in lines[:partitions]]

    def newest() -> list[str | None]:
        if None in (found := known()):
            # The scheduler asks the executors anew only once another job has begun.
            context._jsc.parallelize(context._jvm.java.util.ArrayList(), 1).count()
            return known()
        return found

    return assuming(session, *_ASSUMPTION, newest) or [None] * partitions
