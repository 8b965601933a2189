"""The local runner against SciPy, and compiled code against loops written by hand."""

import numba
import numpy as np
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.programs import PageRank, ShortestPaths
from benchmarks.timing import race, report, timed
from pregel_dataflow.compiler.call import Call


@numba.njit
def pagerank_by_hand(work_values, bounds, messages, vertices, offsets, slots, weights, outbox):
    values = np.empty_like(work_values)
    for row, vertex in enumerate(vertices):
        total = 0.0
        for at in range(bounds[row], bounds[row + 1]):
            total += messages[at]
        values[row] = 0.15 / len(values) + 0.85 * total
        if offsets[vertex + 1] > offsets[vertex]:
            share = values[row] / (offsets[vertex + 1] - offsets[vertex])
            for edge in range(offsets[vertex], offsets[vertex + 1]):
                outbox[slots[edge]] += share
    return values


@numba.njit
def relax_by_hand(work_values, bounds, messages, vertices, offsets, slots, weights, outbox):
    values = work_values.copy()
    for row, vertex in enumerate(vertices):
        best = np.inf
        for at in range(bounds[row], bounds[row + 1]):
            best = min(best, messages[at])
        if best < values[row]:
            values[row] = best
            for edge in range(offsets[vertex], offsets[vertex + 1]):
                outbox[slots[edge]] = min(outbox[slots[edge]], best + weights[edge])
    return values


def busiest_superstep(program, graph):
    """The executor, and its work in the superstep after the first that sends the most, short of the last."""
    from pregel_dataflow.kernel.native.executor import Native

    seen, compute = [], Native.compute

    def spy(executor, work):
        effects = compute(executor, work)
        seen.append((effects.sent * bool(work.stage.superstep), executor, work))
        return effects

    Native.compute = spy
    pregel.run(program, graph, compile=True, spot_check=False)
    Native.compute = compute
    return max(seen, key=lambda each: each[0])[1:]


def kernel_race(program, graph, by_hand, blank, repeats):
    executor, work = busiest_superstep(program, graph)
    topology, seconds, run = work.topology, {"ours": [], "hand": []}, Call.run

    def timed_call(call):
        took, succeeded = timed(lambda: run(call))
        seconds["ours"].append(took)
        return succeeded

    inputs = work.values.to_numpy(), work.bounds, work.messages.to_numpy(), work.vertices, topology.offsets
    edges = topology.slots.view(np.uint32), topology.filled_values().to_numpy()
    Call.run = timed_call
    for _ in range(1 + 5 * repeats):
        effects, outbox = executor.compute(work), np.full(len(topology.targets), blank)
        took, values = timed(lambda: by_hand(*inputs, *edges, outbox))  # noqa: B023
        seconds["hand"].append(took)
        np.testing.assert_allclose(effects.values.to_numpy(), values)
        np.testing.assert_allclose(effects.outbox.messages.to_numpy(), outbox[effects.outbox.positions])
    Call.run = run
    report(f"{type(program).__name__}'s compute on one block", "Numba by hand", *(x[1:] for x in seconds.values()))


def local(scale, repeats):
    """The local runner and the compiler."""
    data = graphs.rmat(scale)
    graph = pregel.Graph(pq.read_table(data.path), partitions=2)
    data.check_ranks(pregel.run(PageRank(), graph, compile=True).to_arrow())
    seconds = race({"ours": lambda: pregel.run(PageRank(), graph, compile=True), "SciPy": data.ranks}, 3 * repeats)
    report("PageRank, local runner", "SciPy, one thread", *seconds.values())

    data = graphs.rmat(scale, weighted=True)
    graph = pregel.Graph(pq.read_table(data.path), partitions=1)
    kernel_race(PageRank(), graph, pagerank_by_hand, 0.0, repeats)
    kernel_race(ShortestPaths(data.hub), graph, relax_by_hand, np.inf, repeats)
