"""Finds out what a Spark allows, by the checks and the runs of the engine itself."""

from __future__ import annotations

import os
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from tabulate import tabulate

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.result import Result
from pregel_dataflow.api.run import run
from pregel_dataflow.cluster.dataframe.cluster import DataFrames
from pregel_dataflow.cluster.dataframe.store import Store, can_checkpoint
from pregel_dataflow.driver import spans
from pregel_dataflow.errors import CompileWarning, PregelError, first_line
from pregel_dataflow.model.program import Program, Vertex
from pregel_dataflow.model.reductions import Sum
from pregel_dataflow.spark.assumptions import has_expected_classes
from pregel_dataflow.storage.tables import is_connect_frame

_VERTICES, _STEPS = 16, 2


class Finding(NamedTuple):
    works: bool | None
    """It is None if this was not tried."""
    note: str = ""


class Relay(Program[int, int]):
    """Passes each id round a ring."""

    combiner = Sum

    def initial_value(self, vertex: Vertex[Any, int]) -> int:
        return int(vertex.id)

    def compute(self, vertex: Vertex[int, int], messages: Sequence[int]) -> None:
        if vertex.superstep:
            vertex.value = sum(messages)
        if vertex.superstep < _STEPS:
            vertex.send_to_neighbors(vertex.value)
        vertex.vote_to_halt()


def check_platform(
    spark: Any,
    *,
    scratch: str | os.PathLike[str] | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    ports: range | None = None,
) -> dict[str, Finding]:
    """Tries what this SparkSession allows. Prints which path runs will take, and what would make them faster.

    Give the `scratch`, `checkpoint_dir` and `ports` that you would give to `run`. Nothing is left in either folder.
    Returns a `(works, note)` for each thing that it has tried, by name.
    """
    if not hasattr(spark, "createDataFrame"):
        raise PregelError(f"check_platform takes a SparkSession, not a {type(spark).__name__}")
    scratch = os.fspath(scratch) if scratch else None
    has_rdds = not is_connect_frame(spark) and has_expected_classes(spark)
    found = {"RDDs": Finding(has_rdds), "Caching": Finding(can_checkpoint(spark))}
    found["Scratch storage"] = _tried(partial(_scratch_storage, spark, scratch, has_rdds))
    found["Barrier mode"] = _tried(partial(_barrier_mode, spark, scratch))
    with Graph(spark.range(_VERTICES).selectExpr("id src", f"(id + 1) % {_VERTICES} dst"), partitions=2) as ring:
        found |= _run(ring, scratch=scratch, ports=ports)
        found["Shared checkpoint folder"] = Finding(None, "give checkpoint_dir to try one")
        if checkpoint_dir:
            found["Shared checkpoint folder"] = _tried(partial(_checkpoint, ring, os.fspath(checkpoint_dir), scratch))
    words = {True: "yes", False: "no", None: "not tried"}
    print(tabulate([(name, words[works], note) for name, (works, note) in found.items()], tablefmt="plain"))
    print("", *_conclusions(found), sep="\n")
    return found


def _tried(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except Exception as error:  # each platform refuses in its own way
        return Finding(False, first_line(error))


def _scratch_storage(spark: Any, scratch: str | None, has_rdds: bool) -> Finding:
    if has_rdds:
        return Finding(None, "runs on RDDs need none")
    with closing(Store(spark, scratch)) as store:
        if not store.durable:
            return Finding(None, "state is cached. Give scratch to try a path or a schema")
        return Finding(True, "mounted, so tasks open its files" if store.has_shared_files else "through Spark")


def _barrier_mode(spark: Any, scratch: str | None) -> Finding:
    with closing(DataFrames(spark, scratch)) as cluster:
        cluster.require_barrier(min(cluster.slots(), 2), spans.TIMING.meeting)
    return Finding(True)


def _relayed(ring: Graph, **options: Any) -> Result:
    result = run(Relay(), ring, trace=False, **options)
    if result.to_dict() != {(id + _STEPS) % _VERTICES: id for id in range(_VERTICES)}:
        raise PregelError("a test run has given a wrong answer; please report that")
    return result


def _run(ring: Graph, **options: Any) -> dict[str, Finding]:
    try:
        with warnings.catch_warnings(record=True, action="always", category=CompileWarning) as warned:
            result = _relayed(ring, **options)
    except Exception as error:  # each platform refuses in its own way
        return {"A run": Finding(False, first_line(error))} | dict.fromkeys(
            ("Direct exchange", "Machine code"), Finding(None)
        )
    reasons = [str(each.message).splitlines()[0] for each in warned if each.category is CompileWarning]
    return {
        "A run": Finding(True),
        "Direct exchange": Finding(result.stats.exchange == "direct", result.stats.fallback or ""),
        "Machine code": Finding(result.compiled, "".join(reasons[:1])),
    }


def _checkpoint(ring: Graph, folder: str, scratch: str | None) -> Finding:
    """Writes a checkpoint and resumes from it, which needs every task to see the same folder."""
    own = f"{folder.rstrip('/')}/pregel-check-{uuid.uuid4().hex}"
    options: dict[str, Any] = {"checkpoint_dir": own, "checkpoint_every": 1, "scratch": scratch, "exchange": "shuffle"}
    try:
        _relayed(ring, compile=False, **options)
        _relayed(ring, compile=False, resume=True, **options)
    finally:
        with suppress(Exception):  # a folder that cannot be written has nothing to remove
            ring._blocks.cluster.files(own).delete(own)
    return Finding(True)


def _conclusions(found: dict[str, Finding]) -> Iterator[str]:
    works = {name: finding.works for name, finding in found.items()}
    if not works["A run"]:
        yield "Runs fail here. Mend the cause above, and try again."
        return
    runner = "spark" if works["RDDs"] else "dataframe"
    jobs = "many supersteps in one job" if works["Direct exchange"] else "a job for each superstep"
    yield f"Runs take the {runner} runner, with {jobs}, {'compiled' if works['Machine code'] else 'interpreted'}."
    if not works["Machine code"]:
        yield "Machine code would gain most. It needs llvmlite on the driver and on all executors."
    if not works["Direct exchange"]:
        yield "Direct exchange would be faster. Let executors reach one another and the driver, on `ports`."
    if not (works["Direct exchange"] or works["RDDs"] or found["Scratch storage"].note.startswith("mounted")):
        yield "Without it, give scratch a mounted path, such as a volume. The blocks then stay out of each shuffle."
    if not works["RDDs"]:
        yield "A Spark with RDDs, such as dedicated compute on Databricks, would keep the blocks in place between jobs."
