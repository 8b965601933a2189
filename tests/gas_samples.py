"""Gather, apply and scatter on dictionaries, sharing no code with the package, and a program that any slip changes."""

import random
import runpy
from collections import Counter
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np

import pregel_dataflow as pregel


@cache
def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))


def ranks_of(network):
    links = nx.to_numpy_array(network, weight=None)
    shares = links / np.maximum(links.sum(1, keepdims=True), 1)
    return dict(
        zip(network, np.linalg.solve(np.eye(len(links)) - 0.85 * shares.T, np.full(len(links), 0.15)), strict=True)
    )


class Spread(pregel.Program[int, int]):
    """The sum of the degrees of those that point at a vertex."""

    combiner = pregel.Sum

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbors(vertex.out_degree)
        vertex.value = sum(messages)
        vertex.vote_to_halt()


@dataclass(frozen=True)
class Mix(pregel.GasProgram[tuple[int, int], int]):
    """A value is a digest of all that the vertex has seen, and how often it has run."""

    gather_edges: str | None
    scatter_edges: str | None
    rounds: int = 5

    combiner = pregel.Sum
    aggregators = {"sum": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    @staticmethod
    def of(gathers, scatters, writes, ordered=False, rounds=5):
        return [[Mix, Writing], [Ordered, OrderedWriting]][ordered][writes](gathers, scatters, rounds)

    def initial_value(self, vertex):
        return vertex.id * 7 + vertex.out_degree, 0

    def gather(self, edge):
        ends = edge.vertex.value[0] * edge.neighbor.id + edge.neighbor.value[0] * edge.vertex.out_degree
        return (ends + edge.value * (2 + edge.incoming) + edge.neighbor.out_degree) % 1009

    def apply(self, vertex, total):
        vertex.value = (3 * vertex.value[0] + total + vertex.aggregated("sum")) % 1009, vertex.value[1] + 1
        vertex.aggregate("sum", vertex.value[0] - vertex.previous_value[0])

    def scatter(self, edge):
        return self.digest(edge) % 3 == 0 and edge.neighbor.value[1] < self.rounds

    def digest(self, edge):
        return self.gather(edge) + 5 * edge.vertex.previous_value[0] + edge.vertex.superstep + edge.vertex.id


class Writing(Mix):
    def scatter(self, edge):
        if self.digest(edge) % 4:
            edge.value = self.digest(edge) % 101
        return Mix.scatter(self, edge)


class Ordered(Mix):
    def priority(self, edge):
        return self.digest(edge) % 7


class OrderedWriting(Ordered, Writing):
    pass


def by_definition(program, edges, directed, at_once=False):
    """The values, the edges and the number of updates. `at_once` is for one block, within one superstep."""
    edges = [[a, b, value] if directed or a <= b else [b, a, value] for a, b, value in edges]
    degrees = Counter(end for a, b, _ in edges for end in ([a] if directed else {a, b}))
    run, previous = SimpleNamespace(superstep=0, before=0, sum=0, updates=0), {}

    def end(id, values):
        def aggregate(name, amount):
            run.sum += amount

        more = {"superstep": run.superstep, "aggregate": aggregate, "aggregated": lambda name: run.before}
        return SimpleNamespace(
            id=id, value=values.get(id), previous_value=previous.get(id), out_degree=degrees[id], **more
        )

    def sides(edge, ids, which):
        a, b, _ = edge
        both = [(a, b, False), (b, a, directed)] if directed or a != b else [(a, b, False)]
        return [x for x in both if x[0] in ids and which and (not directed or which in ("both", ["out", "in"][x[2]]))]

    def seen(edge, own, other, incoming, values):
        return SimpleNamespace(vertex=end(own, values), neighbor=end(other, values), incoming=incoming, value=edge[2])

    def update(id, before):
        parts = [program.gather(seen(x, *side, before)) for x in edges for side in sides(x, {id}, program.gather_edges)]
        previous[id], run.updates = before[id], run.updates + 1
        blank = 0 if program.combiner is pregel.Sum else float("inf")
        program.apply(vertex := end(id, before), reduce(program.combiner.combine, parts, blank))
        values[id] = vertex.value

    def signals(ids):
        found = []
        for edge in edges:
            for side in sides(edge, ids, program.scatter_edges):
                if program.scatter(view := seen(edge, *side, values)):
                    found.append((side[1], program.priority(view) if isinstance(program, Ordered) else None))
                edge[2] = view.value
        return found

    values = {id: program.initial_value(end(id, {})) for id in sorted({id for edge in edges for id in edge[:2]})}
    active = dict.fromkeys(values)
    while active and at_once:
        ranked = [(-priority, id) for id, priority in active.items() if priority is not None]
        del active[id := min(ranked)[1] if ranked else next(iter(active))]
        update(id, values)
        for other, priority in sorted(signals({id})):
            active[other] = priority if active.get(other) is None else max(priority, active[other])
    while active:
        before = dict(values)
        for id in active:
            update(id, before)
        active = dict(signals(active))
        run.superstep, run.before = run.superstep + 1, run.sum
    return values, sorted(map(tuple, edges)), run.updates


def edges_of(seed):
    """With hubs, self-loops and parallel edges."""
    draws = random.Random(seed)
    return [(int(14 * draws.random() ** 2), int(14 * draws.random() ** 2), draws.randrange(100)) for _ in range(50)]


def graph_of(seed, directed, **layout):
    return pregel.Graph(edges_of(seed), directed=bool(directed), **layout)


def same_as_defined(program, seed, directed, layout, **run_options):
    values, edges, updates = by_definition(
        program, edges_of(seed), bool(directed), run_options.get("schedule") == "async"
    )
    with graph_of(seed, directed, **layout) as graph:
        result = pregel.run(program, graph, **run_options)
        assert result.to_dict() == values
        assert sorted(x for x in result.edges.to_list() if directed or x[0] <= x[1]) == edges
    assert run_options.get("resume") or sum(step.active_vertices for step in result.stats.supersteps) == updates
    return result
