"""The driver that `chaos.py` torments. It runs the cases that it reads, and tells what it does, as lines of JSON."""

import contextlib
import functools
import json
import random
import sys
import time
import traceback
import warnings

from programs import scramble_case
from reference import answer_of
from standalone import client_of

import pregel_dataflow as pregel
from pregel_dataflow.cluster.direct.span import Span
from pregel_dataflow.cluster.interface import SpanBroken
from pregel_dataflow.cluster.rdd import cached
from pregel_dataflow.cluster.rdd import cluster as rdd_cluster
from pregel_dataflow.driver import execution, spans
from pregel_dataflow.driver.checkpoints.checkpointer import Checkpointer
from pregel_dataflow.errors import first_line
from pregel_dataflow.plan.graphs import Load
from pregel_dataflow.spark.failures import may_be_loss
from pregel_dataflow.storage.conservation import BROKEN

PORTS = range(23_100, 23_200)
MOMENTS = {
    "loading": [(Load, "load")],
    "meeting": [(Span, "__init__")],
    "ending a span": [(Span, "_end")],
    "checkpointing": [(Checkpointer, "_write"), (Checkpointer, "_probe")],
    "resuming": [(Checkpointer, "resume")],
    "reading": [(pregel.Rows, "_columns")],
}
moments = ["computing"]


def case_of(seed):
    draws = random.Random(seed)
    return scramble_case(seed, combined=draws.random() < 0.5, text_ids=draws.random() < 0.5, supersteps=14)


def say(**event):
    print(json.dumps(event), flush=True)


def announced(moment, function):
    @functools.wraps(function)
    def within(*arguments, **options):
        moments.append(moment)
        say(moment=moment)
        try:
            return function(*arguments, **options)
        finally:
            moments.remove(moment)
            say(moment=moments[-1])

    return within


def is_excusable(error):
    """Spark may give up on a job, and a disk may be too full to spill to. Any other error is a fault of ours."""
    if "could not be spilled" in str(error):
        return "No space left" in str(error)
    return BROKEN not in str(error) and (may_be_loss(error) or isinstance(error, SpanBroken | pregel.CheckpointError))


def perform(spark, runner, seed, blocks, options):
    def dawdle(step):
        say(moment="computing", superstep=step.superstep)
        time.sleep(0.15 * (options["exchange"] != "shuffle"))  # a real graph's spans would last

    def cached_rdds():
        return set(spark.sparkContext._jsc.getPersistentRDDs()) if runner == "spark" else set()

    # Compiling takes long, so most interpreted runs share a worker on each executor as compiled ones do.
    execution.suits_threads = lambda _: seed % 5 > 0
    rdd_cluster.KEPT_LINEAGE_BYTES = seed % 2 << 28
    program, edges, ids = case_of(seed)
    with pregel.Graph(edges, ids, partitions=blocks) as graph:
        try:
            result = pregel.run(program, graph, runner=runner, progress=dawdle, ports=PORTS, **options)
            say(answer=answer_of(result) | {"values": result.to_list()}, recoveries=result.stats.recoveries)
        except Exception as error:
            say(
                error=f"{type(error).__name__}: {first_line(error)}",
                excusable=is_excusable(error),
                whole=traceback.format_exc()[-1500:] + str(error)[:1500],
            )
        input()  # until the faults have healed
    say(cached=len(cached_rdds()))


def main(settings):
    from pyspark.sql import SparkSession

    cached.INLINE_BYTES = 0
    spans.TIMING = spans.Timing(silence=5, shortest_span=1, work_per_span=0.5, stages_between_persists=5)
    warnings.simplefilter("ignore")
    for moment, places in MOMENTS.items():
        for owner, name in places:
            setattr(owner, name, announced(moment, getattr(owner, name)))
    through_connect = isinstance(settings, str)
    with client_of(settings) if through_connect else SparkSession.builder.config(map=settings).getOrCreate() as spark:
        say(ready=True)
        with contextlib.suppress(EOFError):
            while True:
                perform(spark, "dataframe" if through_connect else "spark", **json.loads(input()))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
