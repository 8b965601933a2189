"""Cycles, and paths in order of time."""

import datetime
import itertools
import math
import sys
from collections import Counter

import networkx as nx
import pyarrow as pa
import pytest
from algorithm_samples import each_way_of_an_option as each_way
from algorithm_samples import samples

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

DAY = datetime.datetime(2024, 1, 1)
HOUR = datetime.timedelta(hours=1)


def hops(cycle, directed):
    pairs = zip(cycle, [*cycle[1:], cycle[0]], strict=True)
    return [pair if directed else frozenset(pair) for pair in pairs]


def simple_cycles(sample, length):
    return list(nx.simple_cycles((nx.DiGraph if sample.directed else nx.Graph)(sample.networkx()), length))


@each_way
def test_cycles(id_type, compile, monkeypatch):
    monkeypatch.setattr(sys.modules[algorithms.cycles.__module__], "HUB_DEGREE", 4)
    for number, (rng, sample) in enumerate(samples(id_type, size=14)):
        length, through = 1 + (number + 2) % 5, rng.sample(sample.ids, 3) if number % 2 else None
        expected = [x for x in simple_cycles(sample, length) if not through or set(x) & set(through)]
        result = algorithms.cycles(sample.graph(), length, through=through, compile=compile)
        rows = result.emitted.to_list()
        assert Counter(frozenset(hops(x.cycle, sample.directed)) for x in rows) == Counter(
            frozenset(hops(cycle, sample.directed)) for cycle in expected
        )
        assert all(row.cycle[0] == min(row.cycle) and row.length == len(row.cycle) for row in rows)
        assert result.to_dict() == {id: sum(id in cycle for cycle in expected) for id in sample.ids}


def in_order(times, strict):
    return all(a < b if strict else a <= b for a, b in itertools.pairwise(times))


@each_way
def test_cycles_in_order_of_time(id_type, compile):
    for number, (_, sample) in enumerate(samples(id_type, count=12, size=10)):
        sample = sample._replace(edges=[(a, b, int(weight)) for a, b, weight in sample.edges])
        strict, window, expected = number % 5 == 0, (None, 2)[number % 2], Counter()
        for cycle in simple_cycles(sample, 4):
            steps = hops(cycle, sample.directed)
            choices = [[t for a, b, t in sample.edges if hops([a, b], sample.directed)[0] == step] for step in steps]
            for times in itertools.product(*choices):
                ways = [x[at:] + x[:at] for x in (times, times[::-1])[: 2 - sample.directed] for at in range(len(x))]
                if any(in_order(way, strict) for way in ways) and max(times) - min(times) <= (window or math.inf):
                    expected[frozenset(zip(steps, times, strict=True))] += 1
        options = {"strict": strict, "window": window, "compile": compile}
        rows = algorithms.cycles(sample.graph(), 4, timed=True, **options).emitted.to_list()
        assert Counter(frozenset(zip(hops(x.cycle, sample.directed), x.times, strict=True)) for x in rows) == expected
        assert all(in_order(row.times, strict) for row in rows)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("zone", [None, datetime.UTC])
def test_timestamps_in_a_field(compile, zone):
    import pyarrow as pa

    times = [DAY.replace(tzinfo=zone) + hours * HOUR for hours in (3, 1, 2)]
    edges = pa.table({"src": ["a", "b", "c"], "dst": ["b", "c", "a"], "at": times, "amount": [5, 6, 7]})
    graph, options = pregel.Graph(edges, edge_value=["at", "amount"]), {"time": "at", "compile": compile}
    for window in (2 * HOUR, 7200):
        found = algorithms.cycles(graph, 3, window=window, **options).emitted.to_list()
        assert found == [(["b", "c", "a"], 3, sorted(times))]
    assert not algorithms.cycles(graph, 3, window=7199, **options).emitted.to_list()
    arrivals = algorithms.earliest_arrival(graph, "c", start="2024-01-01 02:00", **options).to_dict()
    assert arrivals == {"a": times[2], "b": times[0], "c": times[2]}


def test_the_budget_stops_a_search_before_it_sends():
    graph = pregel.Graph(list(itertools.permutations(range(12), 2)))
    with pytest.raises(pregel.GraphError, match="smaller max_length"):
        algorithms.cycles(graph, 12, max_paths=3000, compile=False)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_two_hubs_that_share_their_neighbors(timed, compile, monkeypatch):
    monkeypatch.setattr(sys.modules[algorithms.cycles.__module__], "MOST_AT_VERTEX", 1000)
    graph = pregel.Graph([(hub, n, 1) for hub in (-1, -2) for n in range(40)], directed=False, partitions=2)
    with pytest.raises(pregel.GraphError, match=r"vertex -2 would pass on 1,\d+ paths at once") as refusal:
        algorithms.cycles(graph, 4, timed=timed, max_paths=10_000, compile=compile)
    enough = int(str(refusal.value).split()[-1].replace(",", ""))
    result = algorithms.cycles(graph, 4, timed=timed, max_paths=enough, compile=compile)
    assert result.to_dict() == {-2: math.comb(40, 2), -1: math.comb(40, 2), **dict.fromkeys(range(40), 39)}
    assert len(result.emitted.to_list()) == math.comb(40, 2)


def test_paths_that_are_counted_first_give_the_same_cycles():
    """So close to `max_paths`, the later supersteps may not pass paths on at once."""
    network = nx.complete_graph(6, nx.DiGraph)
    result = algorithms.cycles(pregel.Graph(network.edges, partitions=2), 6, max_paths=400, compile=False)
    assert result.supersteps > 7
    expected = [x[x.index(min(x)) :] + x[: x.index(min(x))] for x in nx.simple_cycles(network)]
    assert sorted(row.cycle for row in result.emitted.to_list()) == sorted(expected)


def test_paths_do_not_pass_through_a_hub():
    spokes = [edge for n in range(1, 200) for edge in ((0, n), (n, 0))]
    assert algorithms.cycles(pregel.Graph(spokes), 5, max_paths=400, compile=False).to_dict()[0] == 199


@each_way
def test_earliest_arrival(id_type, compile):
    for number, (rng, sample) in enumerate(samples(id_type)):
        starts, strict = {id: rng.randrange(8) / 4 for id in rng.sample(sample.ids, 2)}, number % 2 == 1
        edges = sample.edges + [(b, a, time) for a, b, time in sample.edges if not sample.directed]
        expected = dict(starts)
        for _, (a, b, time) in itertools.product(sample.ids, edges):
            if starts.get(a, math.inf) <= time or in_order([expected.get(a, math.inf), time], strict):
                expected[b] = min(expected.get(b, math.inf), time)
        options = {"start": starts, "strict": strict, "paths": True, "compile": compile}
        found = algorithms.earliest_arrival(sample.graph(), list(starts), **options).to_dict()
        assert {id: x.arrival for id, x in found.items() if x} == expected
        for id, (arrival, path) in ((id, x) for id, x in found.items() if x):
            choices = [[t for a, b, t in edges if (a, b) == hop] for hop in itertools.pairwise(path)]
            walks = [x for x in itertools.product(*choices) if in_order(x, strict) and starts[path[0]] <= min(x or [9])]
            assert path[-1] == id
            assert arrival in [(starts[path[0]], *times)[-1] for times in walks]


def test_sources_set_out_with_the_first_edge():
    found = algorithms.earliest_arrival(pregel.Graph([(1, 2, 4), (2, 3, 4)]), 1, strict=True, compile=False)
    assert found.to_dict() == {1: 4, 2: 4, 3: None}


@pytest.mark.parametrize(
    ("edges", "options", "cause"),
    [
        ([(1, 2)], {}, "no values"),
        ([(1, 2, "monday")], {}, "--timestamp"),
        ([(1, 2, 1.0), (2, 3, None)], {}, "from 2 to 3"),
        ([(1, 2, math.nan)], {}, "from 1 to 2"),
        ([(1, 2, 3)], {"start": DAY}, "start must be"),
        ([(1, 2, DAY)], {"start": 3}, "start must be"),
        ([(1, 2, 3)], {"start": {2: 1}}, "no time for the source 1"),
    ],
)
def test_unusable_times(edges, options, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        algorithms.earliest_arrival(pregel.Graph(edges), 1, compile=False, **options)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_cycle_has_the_columns_of_its_edges(compile):
    rows = [("a", "b", 5, "late"), ("a", "b", 2, "early"), ("b", "c", 3, "on"), ("c", "a", 9, "back")]
    table = dict(zip(("src", "dst", "at", "reference"), zip(*rows, strict=True), strict=True))
    graph = pregel.Graph(pa.table(table), edge_value=["at", "reference"])

    def references(**options):
        found = algorithms.cycles(graph, 3, edges=True, compile=compile, **options).emitted.to_list()
        return sorted((row.cycle, [edge.reference for edge in row.edges]) for row in found)

    assert references() == [(list("abc"), ["early", "on", "back"]), (list("abc"), ["late", "on", "back"])]
    assert references(time="at") == [(list("abc"), ["early", "on", "back"])]
    assert references(time="at", window=6) == []
