"""Runs a program on a graph."""

from __future__ import annotations

import logging
import math
import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pregel_dataflow.api import beam
from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.options import RunOptions, bytes_of
from pregel_dataflow.api.progress import Progress, reporter
from pregel_dataflow.api.result import Ran, Result
from pregel_dataflow.cluster.interface import Cluster
from pregel_dataflow.driver.checkpoints.checkpointer import Checkpointer
from pregel_dataflow.driver.execution import Execution
from pregel_dataflow.errors import CompileError, CompileWarning, ConvergenceWarning, PregelError
from pregel_dataflow.kernel.choice import Choice, choose_executor
from pregel_dataflow.kernel.fields import Guard
from pregel_dataflow.kernel.spot_check import Disagreement
from pregel_dataflow.model.binding import bind
from pregel_dataflow.model.program import Program
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.plan.block_set import Arrangement, BlockSet
from pregel_dataflow.plan.tables import Run
from pregel_dataflow.stats import LineTime, RunStats, profile_of
from pregel_dataflow.storage.facts import GraphStats, count_hubs, observed_types
from pregel_dataflow.storage.memory import MemoryPool, default_limit
from pregel_dataflow.worker import master
from pregel_dataflow.worker.loop import Loop, LoopState
from pregel_dataflow.worker.worker import RunContext

MAX_TRACED_VERTICES = 1000
_log = logging.getLogger(__name__)


def run(
    program: Program[Any, Any],
    graph: Graph,
    *,
    runner: str = "auto",
    compile: bool | Literal["auto"] = "auto",
    max_supersteps: int | None = None,
    seed: int = 0,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_every: int | None = None,
    resume: bool = False,
    combine_at: str = "both",
    memory: int | str | None = None,
    message_budget: int | str | None = None,
    progress: bool | Progress = False,
    trace: bool | Literal["auto"] = "auto",
    pipeline_options: Sequence[str] = (),
    scratch: str | os.PathLike[str] | None = None,
    spot_check: bool = True,
    exchange: str = "auto",
    ports: range | None = None,
    schedule: str = "sync",
    profile: bool = False,
) -> Result:
    """Run supersteps until all vertices have halted and no message is in transit.

    runner: "local", "spark", "dataframe" or "beam". With "auto", Spark DataFrames and spark-submit mean "spark",
        Spark Connect DataFrames mean "dataframe", and local data means "local". A graph that was made from others,
        or from results, runs where they are.
    compile: "auto" falls back to the interpreter with a warning, True makes that an error, and False
        interprets, for debuggers.
    max_supersteps: stop there with a warning and `converged=False`.
    seed: for `vertex.random()`.
    checkpoint_dir: where to keep checkpoints: any path that the runner can write to.
    checkpoint_every: supersteps between them. By default they are spaced to take a twentieth of the time.
    resume: continue from the newest whole checkpoint there, or start afresh if there is none.
    combine_at: where the combiner applies: "sender", "receiver", "both" or "off".
    memory: what one worker may hold in uncombined messages, requests and emitted rows, in bytes or as in "2GB". The
        rest is spilled to local disk. By default it is a quarter of the memory that the worker has.
    message_budget: raise if one block sends more of those in one superstep, in bytes or as in "2GB". By default there
        is no such limit.
    progress: True for a progress bar, or a function to call with each superstep's statistics.
    trace: keep every vertex's state after every superstep in the statistics. For up to 1,000 vertices.
        "auto" keeps the first 24 supersteps of a graph of up to 30 vertices, for the report to draw.
    pipeline_options: for the beam runner, as on Beam's command line.
    scratch: for the dataframe runner, where to keep state: a path with a slash in it, or a schema for tables.
        By default it uses local checkpoints, or tables of the current schema where those are refused.
    spot_check: have the interpreter repeat a few vertices of a compiled run. If it disagrees, the run starts again
        interpreted, with a warning.
    exchange: how messages travel on Spark. With "direct", one job runs many supersteps and its tasks connect to one
        another. With "shuffle", each superstep is a job. "auto" is direct where that is possible; "direct" raises
        where it is not.
    ports: those on which direct exchange may listen, as in `range(7100, 7200)`. By default, any free ones.
    schedule: with "async", vertices run at once on what others in their block have just done. That is for a
        `GasProgram`, or a `monotone` one, whose answer does not depend on the order.
    profile: sample the time that each line of the program takes, for `stats.profile` and the report.
    """
    program_run = ProgramRun(**locals())
    try:
        return program_run.execute()
    except Disagreement as disagreement:
        program_run.fall_back_to_interpreter(disagreement)
    return program_run.execute()


class ProgramRun:
    """Takes all arguments of `run`, compiles the program and loads the graph. `execute` then runs the supersteps."""

    def __init__(
        self,
        program: Program[Any, Any],
        graph: Graph,
        runner: str,
        scratch: str | os.PathLike[str] | None,
        pipeline_options: Sequence[str],
        **given: Any,
    ) -> None:
        if not isinstance(graph, Graph):
            raise PregelError(f"run takes a program and a pregel.Graph, not a {type(graph).__name__}")
        options = RunOptions(**given)
        place = graph._plan.home.chosen(runner, None if scratch is None else os.fspath(scratch), pipeline_options)
        options = beam.adapt(options) if place.runner == "beam" else options
        self._program, self._graph, self._place, self._options = program, graph, place, options
        self._name, self._started_at = type(program).__name__, time.perf_counter()

        # Binding comes first, so that a fault in the program shows before a long load.
        self._choice = self._bind(graph._types)
        loading_at = time.perf_counter()
        self._loaded = graph._load(place)
        self._load_seconds = time.perf_counter() - loading_at
        if (types := observed_types(graph._types, self._loaded.facts)) != graph._types:  # loading has found nulls
            self._choice = self._bind(types)
        if self._choice.diagnostic:
            warnings.warn(self._choice.diagnostic, CompileWarning, stacklevel=3)
        self._guard = Guard(self._spec)

    def fall_back_to_interpreter(self, disagreement: Disagreement) -> None:
        fault = f"{disagreement}. This is a fault of the compiler; please report it"
        if self._options.compile is True:
            raise CompileError(f"{self._name} failed its spot check: {fault}") from None
        warnings.warn(f"{self._name} starts again interpreted: {fault}", CompileWarning, stacklevel=3)
        self._choice = self._choose(compile=False)

    def _bind(self, types: GraphTypes) -> Choice:
        options, graph = self._options, self._graph
        spec = bind(self._program, types, options.combine_at, graph.directed, options.schedule, options.whole_vertices)
        self._spec = replace(spec, weights_in_doubt=graph._input_columns.weights_in_doubt)
        return self._choose(options.compile)

    def _choose(self, compile: bool | Literal["auto"]) -> Choice:
        given = self._options
        budget = bytes_of(given.message_budget, "message_budget", least=0)
        return choose_executor(self._spec, compile, given.seed, budget, given.spot_check, given.profile)

    @property
    def _whole_hubs(self) -> bool:
        return self._spec.may_use_edges or self._options.whole_vertices

    def start(self) -> tuple[Execution, LoopState, GraphStats]:
        """Returns what the loop needs for its first superstep. The caller must free the execution."""
        options, loaded = self._options, self._loaded
        whole_hubs = self._whole_hubs
        size = GraphStats.of(loaded.facts, self._graph.directed, whole_hubs)
        self._memory = _memory_pool(loaded.cluster, options.memory) if isinstance(loaded, BlockSet) else MemoryPool()
        traced = _traced_supersteps(options.trace, size)
        context = RunContext(self._choice.spec, loaded.placement, self._choice.executor, traced, memory=self._memory)
        aggregated, edges = master.identities(self._spec), sum(size.edges_per_block)
        state = LoopState(master.own_copy(self._program), aggregated, size.vertices, edges, active=size.vertices)
        if isinstance(loaded, BlockSet):
            # A checkpoint identifies the graph by all its columns.
            columns = self._spec.edge_columns if options.checkpoint_dir is None else None
            arrangement = Arrangement(self._spec.direction, whole_hubs, columns)
            return Execution(loaded, context, arrangement, options.exchange, options.ports), state, size
        return loaded.start(context), state, size

    def execute(self) -> Result:
        execution, state, size = self.start()
        running_at = time.perf_counter()
        where = self._place.runner, size.vertices, size.edges, len(size.edges_per_block)
        _log.info("%s starts on the %s runner: %d vertices and %d edges in %d blocks", self._name, *where)
        try:
            checkpoint_seconds = self._supersteps(execution, state)
        except BaseException:
            self._memory.discard()
            execution.free(in_use=False)
            raise
        times = (LineTime(*line, seconds) for line, seconds in state.line_seconds.items())
        stats = RunStats(
            self._name,
            self._place.runner,
            graph=size,
            supersteps=state.history,
            schedule=self._options.schedule,
            gathered_hubs=count_hubs(self._loaded.facts) * self._whole_hubs,
            load_seconds=self._load_seconds,
            compile_seconds=running_at - self._started_at - self._load_seconds,
            run_seconds=time.perf_counter() - running_at,
            checkpoint_seconds=checkpoint_seconds,
            workers=state.workers,
            profile=profile_of(times) if self._options.profile else None,
            **execution.statistics(),
        )
        ending = "converged" if state.converged else "stopped at the cap"
        _log.info("%s %s after %d supersteps and %.2f s", self._name, ending, state.superstep, stats.run_seconds)
        return self._result_of(execution, state, stats)

    def _supersteps(self, execution: Execution, state: LoopState) -> float:
        """Runs the loop to its end. Returns the seconds that writing checkpoints took."""
        options, checkpointer, reported = self._options, None, 0
        if options.checkpoint_dir is not None:
            folder = os.fspath(options.checkpoint_dir)
            checkpointer = Checkpointer(self._spec, options.seed, execution, folder, options.checkpoint_every)
            checkpointer.resume(state) if options.resume else checkpointer.require_unused()
        loop = Loop(execution.spec, execution, state, options.max_supersteps, is_watched=callable(options.progress))
        with reporter(options.progress, self._name) as report:
            while True:
                self._guard.check(0 if state.converged is None else math.inf)
                if checkpointer and state.history and state.converged is None:
                    checkpointer.offer(state, last=state.superstep == options.max_supersteps)
                for step in state.history[reported:]:
                    figures = step.superstep, step.active_vertices, step.messages_sent, step.seconds
                    _log.debug("%s, superstep %d: %d active vertices, %d messages, %.3f s", self._name, *figures)
                    report(step)
                reported = len(state.history)
                if state.converged is not None:
                    break
                try:
                    execution.advance(loop, checkpointer.supersteps_until_due(state) if checkpointer else None)
                except Disagreement:
                    if checkpointer:  # any superstep so far may be wrong, and so may any checkpoint
                        checkpointer.discard()
                    raise
            execution.finish()
        return checkpointer.seconds if checkpointer else 0.0

    def _result_of(self, execution: Execution, state: LoopState, stats: RunStats) -> Result:
        graph, choice = self._graph, self._choice
        result = Result(
            Run(graph._plan.refer(self._place, self._loaded), self._name).referred(execution),
            Ran(choice.spec, graph._unowned(), state.edges_changed),
            supersteps=state.superstep,
            converged=bool(state.converged),
            compiled=choice.is_compiled and not state.interpreted_because,
            aggregated=state.aggregated,
            stats=stats,
        )
        if state.interpreted_because:
            warnings.warn(
                f"{self._name} ran partly interpreted: {state.interpreted_because}", CompileWarning, stacklevel=4
            )
        if not state.converged:
            left = f"{state.active:,} active vertices and {state.messages:,} messages"
            message = f"{self._name} stopped at max_supersteps={self._options.max_supersteps} with {left}"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return result


def _memory_pool(cluster: Cluster, memory: int | str | None) -> MemoryPool:
    limit = bytes_of(memory)
    if limit is None and (available := cluster.worker_memory()):
        limit = default_limit(available)
    return MemoryPool(limit, threads=1 if cluster.remote else cluster.slots(), of_one_slot=memory is None)


def _traced_supersteps(trace: bool | Literal["auto"], size: GraphStats) -> float:
    if trace == "auto":
        return 24 if size.vertices <= 30 and size.edges <= 200 else 0
    if trace and size.vertices > MAX_TRACED_VERTICES:
        raise PregelError(f"a trace is for up to {MAX_TRACED_VERTICES:,} vertices, not {size.vertices:,}")
    return math.inf if trace else 0
