"""Programs with dataclasses, dicts, sets and Counters: compiled, interpreted, and as bare Python loops."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.programs import PageRank
from benchmarks.timing import race, report, timed

ROUNDS = 5


@dataclass
class Standing:
    rank: float
    change: float


class StandingTuple(NamedTuple):
    rank: float
    change: float


class RankInDataclass(pregel.Program[Standing, float]):
    combiner = pregel.Sum

    def initial_value(self, vertex):
        return Standing(1.0, 0.0)

    def compute(self, vertex, messages):
        standing, rank = vertex.value, 0.15 + 0.85 * sum(messages)
        standing.change = rank - standing.rank
        standing.rank = rank
        pass_on(vertex, rank)


class RankInNamedTuple(pregel.Program[StandingTuple, float]):
    combiner = pregel.Sum

    def initial_value(self, vertex):
        return StandingTuple(1.0, 0.0)

    def compute(self, vertex, messages):
        rank = 0.15 + 0.85 * sum(messages)
        vertex.value = StandingTuple(rank, rank - vertex.value.rank)
        pass_on(vertex, rank)


def pass_on(vertex, rank):
    if vertex.superstep == 20:
        vertex.vote_to_halt()
    elif vertex.out_degree:
        vertex.send_to_neighbors(rank / vertex.out_degree)


@dataclass(frozen=True)
class Distances(pregel.Program[dict[int, float], dict[int, float]]):
    """From each of some sources."""

    sources: frozenset[int]

    def compute(self, vertex, messages):
        known, news = vertex.value, {}
        for offers in [{vertex.id: 0.0}] if vertex.id in self.sources and not vertex.superstep else messages:
            for source, distance in offers.items():
                if distance < known.get(source, math.inf):
                    known[source] = news[source] = distance
        if news and vertex.superstep < ROUNDS:
            for edge in vertex.edges:
                edge.send({source: distance + edge.value for source, distance in news.items()})
        vertex.vote_to_halt()


class Topics(pregel.Program[set[int], set[int]]):
    """Each vertex has one of 16 topics, and learns those of the vertices that reach it."""

    def compute(self, vertex, messages):
        news = set() if vertex.superstep else {vertex.id % 16}
        for topics in messages:
            news |= topics - vertex.value
        vertex.value |= news
        if news and vertex.superstep < ROUNDS:
            vertex.send_to_neighbors(news)
        vertex.vote_to_halt()


class Votes(pregel.Program[int, int]):
    """Each vertex takes the commonest of its neighbours' labels."""

    def initial_value(self, vertex):
        return vertex.id

    def compute(self, vertex, messages):
        if messages:
            votes = Counter(messages)
            vertex.value = max(votes, key=lambda label: (votes[label], label))
        if vertex.superstep < ROUNDS:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


def bare_votes(neighbors):
    labels, inbox = {id: id for id in neighbors}, {}
    for superstep in range(ROUNDS + 1):
        outbox = defaultdict(list)
        for id, edges in neighbors.items():
            if id in inbox:
                votes = Counter(inbox[id])
                labels[id] = max(votes, key=lambda label: (votes[label], label))
            if superstep < ROUNDS:
                label = labels[id]
                for target, _ in edges:
                    outbox[target].append(label)
        inbox = outbox
    return labels


def bare_topics(neighbors):
    topics, inbox = {id: set() for id in neighbors}, {id: [{id % 16}] for id in neighbors}
    for superstep in range(ROUNDS + 1):
        outbox = defaultdict(list)
        for id, messages in inbox.items():
            news, known = set(), topics[id]
            for heard in messages:
                news |= heard - known
            known |= news
            if news and superstep < ROUNDS:
                for target, _ in neighbors[id]:
                    outbox[target].append(news)
        inbox = outbox
    return topics


def bare_distances(neighbors, sources):
    distances, inbox = {id: {} for id in neighbors}, {id: [{id: 0.0}] for id in sources}
    for superstep in range(ROUNDS + 1):
        outbox = defaultdict(list)
        for id, messages in inbox.items():
            known, news = distances[id], {}
            for offers in messages:
                for source, distance in offers.items():
                    if distance < known.get(source, math.inf):
                        known[source] = news[source] = distance
            if news and superstep < ROUNDS:
                for target, weight in neighbors[id]:
                    outbox[target].append({source: distance + weight for source, distance in news.items()})
        inbox = outbox
    return distances


def everyday(scale, repeats):
    """Everyday Python on a million edges, on one core, and the cost of the spot check."""
    data = graphs.rmat(min(scale, 16), weighted=True)
    graph, (ids, src, dst, weights) = pregel.Graph(pq.read_table(data.path), partitions=1), data.edges
    neighbors = {id: [] for id in ids.tolist()}
    for source, target, weight in zip(ids[src].tolist(), ids[dst].tolist(), weights.tolist(), strict=True):
        neighbors[source].append((target, weight))
    sources = frozenset(sorted(neighbors, key=lambda id: -len(neighbors[id]))[:4])

    def run(program, compile=True):
        return lambda: pregel.run(program, graph, compile=compile)

    pair = {"dataclass": run(RankInDataclass()), "tuple": run(RankInNamedTuple())}
    as_dataclass, as_tuple = (action().to_arrow() for action in pair.values())
    assert as_dataclass.equals(as_tuple)
    report("PageRank in a dataclass", "In a NamedTuple", *race(pair, 5 * repeats).values())

    for title, program, bare in (
        ("Dicts of distances", Distances(sources), lambda: bare_distances(neighbors, sources)),
        ("Sets of topics", Topics(), lambda: bare_topics(neighbors)),
        ("Counters of votes", Votes(), lambda: bare_votes(neighbors)),
    ):
        first, expected = timed(run(program))[0], bare()

        def check(name, result, expected=expected):
            assert (result if name == "bare" else result.to_dict()) == expected

        seconds = race({"compiled": run(program), "interpreted": run(program, False), "bare": bare}, repeats, check)
        report(f"{title}, compiled", "Interpreted", seconds["compiled"], seconds["interpreted"])
        report(f"{title}, interpreted", "A bare Python loop", seconds["interpreted"], seconds["bare"])
        print(f"Compiling took {first - statistics.median(seconds['compiled']):.2g} s")

    graph = pregel.Graph(pq.read_table(graphs.rmat(scale).path), partitions=2)
    pair = {on: lambda on=on: pregel.run(PageRank(), graph, compile=True, spot_check=on) for on in (True, False)}
    pair[True]()
    report("PageRank with the spot check", "Without", *race(pair, 10 * repeats).values())
