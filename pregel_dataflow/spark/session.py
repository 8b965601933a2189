"""Finds the user's SparkSession, or starts one."""

from __future__ import annotations

import os
import shutil
import sys
from importlib.util import find_spec
from typing import Any

from pregel_dataflow.errors import PregelError
from pregel_dataflow.storage.memory import machine_memory

LEAST_OVERHEAD = 384
"""The MiB that Spark adds to each executor's heap at least."""


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def active_session(master: str | None = None) -> Any:
    """Returns the running session unchanged, or starts one. Only a session that is started here gets our settings."""
    if find_spec("pyspark") is None:
        raise PregelError("this needs PySpark: pip install pyspark")
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if running := SparkSession.getActiveSession():
        return running
    builder = SparkSession.builder
    if master and master.startswith("sc://"):
        return builder.remote(master).getOrCreate()
    if SparkContext._active_spark_context or under_spark_submit() or "SPARK_REMOTE" in os.environ:
        return builder.getOrCreate()
    if not shutil.which("java") and not shutil.which("java", path=f"{os.environ.get('JAVA_HOME')}/bin"):
        raise PregelError("Spark needs Java 17 or later, and there is no `java` on PATH or in JAVA_HOME")
    builder = builder.appName("pregel").config("spark.ui.showConsoleProgress", "false")
    builder = builder.config("spark.log.level", "ERROR")
    if master:
        builder = builder.master(master)
    if not master or master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = builder.config(map=dict(_local_settings()))
    return builder.getOrCreate()


def memory_of_task(session: Any) -> float | None:
    """Returns the memory that YARN or Kubernetes leaves to a task's Python process, or None where none limits it."""
    context = session.sparkContext
    conf = context._jsc.sc().conf()
    if not context.master.startswith(("yarn", "k8s")) and not conf.contains("spark.executor.pyspark.memory"):
        return None
    factor = 0.4 if context.master.startswith("k8s") else 0.1
    for name in ("spark.kubernetes.memoryOverheadFactor", "spark.executor.memoryOverheadFactor"):
        factor = float(conf.get(name, str(factor)))
    overhead = max(int(factor * _mebibytes(context, conf.get("spark.executor.memory", "1g"))), LEAST_OVERHEAD)
    own = conf.get("spark.executor.pyspark.memory", conf.get("spark.executor.memoryOverhead", str(overhead)))
    slots = max(int(conf.get("spark.executor.cores", "1")) // int(conf.get("spark.task.cpus", "1")), 1)
    return (_mebibytes(context, own) << 20) / slots


def _mebibytes(context: Any, size: str) -> int:
    """Reads a size as Spark reads those of executors, where a bare number means MiB."""
    return int(context._jvm.org.apache.spark.network.util.JavaUtils.byteStringAsMb(size))


def _local_settings() -> dict[str, str]:
    memory = int(machine_memory()) if os.name == "posix" else 0
    return {
        "spark.driver.memory": f"{max(memory // 4 >> 20, 1024)}m",
        "spark.python.unix.domain.socket.enabled": str(os.name == "posix").lower(),
    }
