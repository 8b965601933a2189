"""Recognizes the cause of a failed Spark job from its error text."""

from __future__ import annotations

import enum
import re

from pregel_dataflow import errors
from pregel_dataflow.errors import GraphError, PregelError, first_line

BAD_TIME = "a cell is no timestamp"
MISSING_PACKAGE = "pregel-dataflow is not usable on the executors"
INSTALL_IT = "Install it there, ship an environment with --archives, or set PYSPARK_PYTHON to a Python that has it"
MISSING_STATE = "pregel: this executor cannot find the state of block"
MISSING_BLOCK = "pregel: Spark's cache lacks block"
MISSING_FILE = "pregel: a file in scratch storage is gone or cut short"
NO_DESCRIPTORS = "a process has too few file descriptors left for direct exchange"
_SHORTAGES = {
    r"java\.lang\.OutOfMemoryError": ("an executor's JVM ran out of memory", "spark.executor.memory"),
    r"MemoryError": (
        "a Python worker ran out of memory",
        "spark.executor.memoryOverhead, and leave spark.executor.pyspark.memory unset",
    ),
    r"exceeding \w* ?memory limits|OOMKilled|(?i:exit code|exit status|with code)\W+137": (
        "an executor was killed, most likely for using too much memory",
        "spark.executor.memoryOverhead",
    ),
    r"Python worker exited|(?s:(Connection reset|Broken pipe).*PythonRunner)": (
        "a Python worker died, most likely killed for using too much memory",
        "spark.executor.memoryOverhead",
    ),
}
"""For each sign that memory was short in a failed job: what happened, and the setting to raise."""


class Loss(enum.Enum):
    """What a failed job has lost, with the error texts that show it. The first member to match counts."""

    STATE = (MISSING_STATE,)
    """State that was not yet persisted is gone: a parked file, a span's output, or a partition that a full disk has cut
    short. The persisted state and the blocks are left."""
    PERSISTED = ("Checkpoint block", "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", MISSING_FILE)
    """Persisted records are gone, and Spark has no lineage for them. Only a checkpoint or the input is left."""
    WORKERS = (
        "ExecutorLostFailure",
        "FetchFailed",
        "maximum allowable number",
        "Python worker exited",
        "Connection reset",
        MISSING_BLOCK,
    )
    """Tasks, executors or cached blocks are gone. Spark can compute all again, except for the state of a span."""


def loss_in(error: BaseException) -> Loss | None:
    return next((loss for loss in Loss if any(sign in str(error) for sign in loss.value)), None)


def may_be_loss(error: BaseException) -> bool:
    """Whether this may be a loss in unknown words: a Spark job failed, but not by cancellation or a bad query."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    from_spark = kinds & {"Py4JJavaError", "PySparkException"} and "AnalysisException" not in kinds
    return bool(from_spark) and not re.search("cancel|interrupt|shut down", first_line(error), re.IGNORECASE)


def memory_error(error: BaseException, during: str, by_block: bool = False) -> PregelError | None:
    """Returns the error to show if a job failed for lack of memory, or None. `by_block` means task n had block n."""
    for sign, (what, setting) in _SHORTAGES.items():
        if may_be_loss(error) and re.search(sign, str(error)):
            task = re.search(r"Task (\d+) in stage", str(error)) if by_block else None
            where = f"{during}, block {task[1]}" if task else during
            return PregelError(
                f"{where}: {what}. Make the blocks smaller with more partitions= (--partitions), or raise {setting}. "
                "A combiner, or fewer cores for each executor, also helps. If values or messages grow from one "
                "superstep to the next, send only what is new, and emit what need not be kept"
            )
    return None


def plain_error(error: BaseException) -> PregelError | None:
    """Returns a one-line error for a failed job if we recognize its cause, or None."""
    if isinstance(error, PregelError):
        return None
    if said := re.search(r"pregel_dataflow\.errors\.(\w+Error): (.*)", str(error)):
        kind: type[PregelError] = getattr(errors, said[1])
        return kind(said[2])
    if said := re.search(f"{BAD_TIME}:.*", str(error)):
        return GraphError(said[0])
    if said := re.search(f"{MISSING_PACKAGE}:.*", str(error)):
        return PregelError(said[0])
    # These imports can fail in PySpark's own code, before ours runs.
    missing = r"ModuleNotFoundError: (No module named '(pregel_dataflow|numpy|pandas|pyarrow)')"
    if said := re.search(missing, str(error)):
        return PregelError(f"{MISSING_PACKAGE}: their Python says: {said[1]}. {INSTALL_IT}")
    return None
