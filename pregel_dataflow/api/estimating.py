"""Estimates what a run will need in memory and on disk, from a sample of its first superstep."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.run import ProgramRun, run
from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.interface import blocks_of
from pregel_dataflow.driver import sizing
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.mail import Mailbox
from pregel_dataflow.kernel.output_buffer import size_of
from pregel_dataflow.kernel.stage import Stage
from pregel_dataflow.kernel.state import State
from pregel_dataflow.kernel.step import BlockStep
from pregel_dataflow.model.program import Program
from pregel_dataflow.spark.session import LEAST_OVERHEAD
from pregel_dataflow.storage.block import Block
from pregel_dataflow.worker import master
from pregel_dataflow.worker.worker import OwnedBlock, RunContext

_SAMPLED_VERTICES = 1000
_BYTES_OF_AN_ADDRESS = 4
_MARGIN = 1.5
"""The settings leave room for an estimate that is too low by this factor."""
_HEAP_OF_A_CORE = 512
"""The MiB of heap that the settings give an executor for each core."""


@dataclass(frozen=True)
class Estimate:
    """What the busiest executor of a run will need, in bytes. On the local runner, that is this process."""

    graph_bytes: int
    value_bytes: int
    """The initial values of its vertices."""
    message_bytes: int
    """The messages of a superstep that sends one along each edge, or those of the first if they are more.

    The first superstep's requests and emitted rows count too.
    """
    memory: int
    """What its slots together may hold in uncombined messages, as given or by default."""
    spills: bool
    """Whether some of those messages will go to disk, if one such superstep follows another."""
    peak_bytes: int
    """The most that Python holds while it loads the graph or runs. Mapped files can be paged out, and do not count."""
    disk_bytes: int
    """The most that the graph and the run take on its local disk."""
    settings: dict[str, str]
    """Spark settings that give each executor room for that. They are empty on the local runner."""


def estimate(program: Program[Any, Any], graph: Graph, **run_options: Any) -> Estimate:
    """Estimate the memory and disk of `run` with the same arguments, without running the program to its end.

    It loads the graph, and runs superstep 0 on up to 1,000 vertices of each block. So it cannot foresee values or
    messages that grow later, such as paths. It counts on the executors that there are now, and on direct exchange.
    """
    arguments = inspect.signature(run).bind(program, graph, **run_options)
    arguments.apply_defaults()
    if arguments.arguments["runner"] == "beam":
        raise PregelError("the beam runner leaves memory to Beam, so there is nothing to estimate")
    execution, state, _ = ProgramRun(**arguments.arguments).start()
    try:
        spec, cluster = execution.spec, execution.cluster
        state.program.master(master.MasterStep(spec, 0, state.vertices, state.edges, state.aggregated))
        stage = Stage("compute", 0, state.vertices, state.edges, master.stored(spec, state.aggregated))
        blocks = execution.inspect(partial(_sizes_of_block, stage), "estimate")
        count = min(cluster.executors(), len(blocks))
        cores = math.ceil(cluster.slots() / cluster.executors())
    finally:
        execution.free(in_use=False)
    shares = [[blocks[at] for at in blocks_of(executor, count, len(blocks))] for executor in range(count)]
    busiest = max(shares, key=lambda share: sum(block.graph + block.messages for block in share))
    slots, total = min(cores, len(busiest)), sizing.total(busiest)
    is_shared = not cluster.remote or (execution.policy.on_threads and arguments.arguments["memory"] is not None)
    memory = min(block.memory for block in blocks) * (1 if is_shared else slots)
    needs = sizing.Needs(cluster, spec, busiest, slots, memory)
    return Estimate(
        total.graph,
        total.values,
        total.messages + total.others,
        memory,
        needs.spilled_bytes > 0,
        needs.peak_bytes,
        needs.disk_bytes,
        _settings(cores, needs.peak_bytes) if cluster.remote else {},
    )


def _settings(cores: int, peak_bytes: int) -> dict[str, str]:
    """Python's memory comes out of the overhead. The heap only passes blocks and messages on."""
    overhead = math.ceil(_MARGIN * peak_bytes / 2**20) + LEAST_OVERHEAD
    return {
        "spark.executor.cores": str(cores),
        "spark.executor.memory": f"{max(cores, 2) * _HEAP_OF_A_CORE}m",
        "spark.executor.memoryOverhead": f"{overhead}m",
    }


def _sizes_of_block(stage: Stage, context: RunContext, block: Block, records: Sequence[Any]) -> sizing.BlockSizes:
    state = _ran(context, replace(stage, phase="finish"), block, None).live.state
    vertices, ghosts, values = len(block.topology.ids), len(block.topology.targets), state.values.nbytes
    if context.spec.gas:  # its messages are the values of the ghosts
        messages, others = values * ghosts // max(vertices, 1), 0
    else:
        sample = np.sort(np.random.default_rng(0).permutation(vertices)[:_SAMPLED_VERTICES])
        step = _ran(context, stage, block, replace(state, active=sample))
        scale = vertices / max(len(sample), 1)
        rows = [*step.live.state.emitted, *(part for mailbox in step.mail.values() for part in mailbox.requests)]
        messages, others = _message_bytes(step, scale), int(scale * sum(part.nbytes for part in rows))
    return sizing.BlockSizes(
        vertices=vertices,
        edges=sum(len(layer.ghost_index) for layer in block.layers),
        ghosts=ghosts,
        graph=sum(map(len, wire.pieces(block))),
        ids=block.topology.ids.nbytes,
        edge_values=sum(x.edge_values.nbytes for x in block.layers if x.edge_values is not None),
        values=values,
        messages=messages,
        others=others,
        memory=context.memory.limit,
    )


def _ran(context: RunContext, stage: Stage, block: Block, state: State | None) -> BlockStep:
    (step := context.step(stage, OwnedBlock(block, state, Mailbox()))).run()
    if step.report.error:
        raise step.report.error
    return step


def _message_bytes(step: BlockStep, scale: float) -> int:
    """Scales what a sample has sent up to the whole block. If it sent nothing, the messages' type gives their size."""
    spec, topology = step.spec, step.live.block.topology
    parts = [part for mailbox in step.mail.values() for part in mailbox.messages]
    cells = [outbox.cells.messages for outbox in step.outboxes]
    count = sum(part.count for part in parts) + sum(map(len, cells))
    size = sum(part.nbytes for part in parts) + sum(column.nbytes for column in cells)
    each = size / count if count else size_of(pa.nulls(1, spec.message.stored)) + _BYTES_OF_AN_ADDRESS
    if spec.combines_at_sender:
        return int(each * len(topology.targets))
    return int(max(each * len(topology.ghost_index), size * scale))
