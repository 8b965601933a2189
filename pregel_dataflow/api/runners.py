"""Chooses a runner, and has it load the graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeAlias

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.blocks.tables import is_connect_frame, is_spark_frame
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.superstep import Job
from pregel_dataflow.runtime.block_set import BlockSet
from pregel_dataflow.runtime.execution import Execution
from pregel_dataflow.runtime.spans import Options
from pregel_dataflow.spark.assumptions import has_expected_classes
from pregel_dataflow.spark.session import active_session, under_spark_submit
from pregel_dataflow.transports.contract import Transport
from pregel_dataflow.transports.dataframe.transport import DataFrames
from pregel_dataflow.transports.threads import Threads

if TYPE_CHECKING:
    from pregel_dataflow.baseline.graph import BeamExecution, BeamGraph

Loaded: TypeAlias = "BlockSet | BeamGraph"
RUNNERS = ("local", "spark", "dataframe", "beam")


def choose(runner: str, graph: Graph) -> str:
    if runner not in ("auto", *RUNNERS):
        raise PregelError(f"runner must be one of auto, {', '.join(RUNNERS)}, not {runner!r}")
    if runner != "auto":
        return runner
    data = [table.data for table in graph._tables]
    if any(map(is_connect_frame, data)):
        return "dataframe"
    return "spark" if any(map(is_spark_frame, data)) or under_spark_submit() else "local"


def load(runner: str, graph: Graph, pipeline_options: Sequence[str] = (), scratch: str | None = None) -> Loaded:
    """The graph's blocks on this runner: built on the first call, and kept until the graph is closed."""

    def blocks_on(transport: Transport) -> BlockSet:
        return BlockSet(transport, [table.data for table in graph._tables], graph._builder)

    def build() -> Loaded:
        # Beam and PySpark are extras, so their modules are imported only here.
        if runner == "local":
            return blocks_on(Threads())
        if runner == "beam":
            if find_spec("apache_beam") is None:
                raise PregelError("the beam runner needs Apache Beam: pip install 'pregel-dataflow[beam]'")
            from pregel_dataflow.baseline.graph import BeamGraph

            return BeamGraph(partial(blocks_on, Threads()), pipeline_options)
        session = _session_of(graph)
        if runner == "dataframe" or not (is_connect_frame(session) or has_expected_classes(session)):
            return blocks_on(DataFrames(session, scratch))
        from pregel_dataflow.transports.rdd.transport import Rdds

        return blocks_on(Rdds(session))

    return graph._hold((runner, *pipeline_options, *filter(None, [scratch])), build)


def start(loaded: Loaded, job: Job, direction: str, options: Options) -> Execution | BeamExecution:
    return Execution(loaded, job, direction, options) if isinstance(loaded, BlockSet) else loaded.start(job, direction)


def _session_of(graph: Graph) -> Any:
    frames = [table.data for table in graph._tables if is_spark_frame(table.data)]
    return frames[0].sparkSession if frames else active_session()
