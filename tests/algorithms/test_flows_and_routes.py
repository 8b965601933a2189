"""`maximum_flow`, searches with a target and `link_scores`, against NetworkX."""

from collections import Counter
from fractions import Fraction

import networkx as nx
import pytest
from algorithm_samples import each_way, each_way_of_an_option, samples

import pregel_dataflow as pregel
from pregel_dataflow import algorithms
from pregel_dataflow.algorithms.flow import maximum_flow


@pytest.fixture(params=["gathered", "parallel"])
def either_search(request, monkeypatch):
    if request.param == "parallel":
        monkeypatch.setattr(maximum_flow, "MOST_GATHERED", 0)


def assert_maximum(result, ids, edges, directed, source, target):
    network = nx.empty_graph(ids, nx.DiGraph)
    for a, b, capacity in edges + [(b, a, capacity) for a, b, capacity in edges if not directed]:
        if a != b:
            network.add_edge(
                a, b, capacity=network.get_edge_data(a, b, {"capacity": 0})["capacity"] + Fraction(capacity)
            )
    total, (source_side, _) = nx.minimum_cut(network, source, target)
    total, rows, side, gains = float(total), result.emitted.to_list(), result.to_dict(), Counter()
    assert result.aggregated["flow"] == pytest.approx(total, rel=1e-12, abs=0)
    assert {id for id in side if side[id]} == source_side

    def counted(edges):
        return Counter((*((a, b) if directed else sorted((a, b))), capacity) for a, b, capacity, *_ in edges)

    assert counted(rows) == counted(edges)
    for a, b, capacity, flow in rows:
        assert 0 <= flow <= capacity
        gains.update({a: -flow} if a != b else {})
        gains.update({b: flow} if a != b else {})
    expected = dict.fromkeys(ids, 0) | {source: -total, target: total}
    assert {id: gains[id] for id in ids} == pytest.approx(expected, abs=1e-9 * total)


@each_way
def test_maximum_flow(either_search, id_type, compile):
    for draw, sample in samples(id_type, count=12):
        scale = draw.choice([lambda: 1, draw.random])
        sample = sample._replace(edges=[(a, b, capacity * scale()) for a, b, capacity in sample.edges])
        source, target = draw.sample(sample.ids[2:], 2)
        result = algorithms.maximum_flow(sample.graph(), source, target, compile=compile)
        assert_maximum(result, sample.ids, sample.edges, sample.directed, source, target)


@pytest.mark.parametrize("narrow", [1e-9, 0.1, 0.0, 1e-300])
def test_huge_capacities_do_not_drown_small_ones(either_search, narrow):
    edges = [("s", "a", 1e300), ("a", "b", narrow), ("a", "b", narrow / 3), ("b", "t", 1e300), ("t", "s", 0.7)]
    result = algorithms.maximum_flow(pregel.Graph(edges), "s", "t", compile=False)
    assert_maximum(result, "sabt", edges, True, "s", "t")


@pytest.mark.parametrize(
    ("capacity", "target", "cause"),
    [(-1.0, "t", "negative"), (float("inf"), "t", "finite"), (1.0, "s", "the same"), (1.0, "x", "not a vertex")],
)
def test_a_flow_that_has_no_meaning_is_refused(capacity, target, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        algorithms.maximum_flow(pregel.Graph([("s", "t", capacity)]), "s", target, compile=False)


@each_way_of_an_option
@pytest.mark.parametrize("paths", [False, True])
@pytest.mark.parametrize(("search", "weight"), [(algorithms.shortest_paths, "weight"), (algorithms.bfs, None)])
def test_a_search_with_targets_gives_just_what_is_as_near(search, weight, paths, id_type, compile):
    for draw, sample in samples(id_type, count=12):
        source, *targets = draw.choices(sample.ids[2:], k=draw.choice([2, 2, 4]))
        distances = nx.shortest_path_length(sample.networkx(), source, weight=weight)
        farthest = max(distances.get(target, float("inf")) for target in targets)
        found = search(sample.graph(), source, target=targets, paths=paths, compile=compile).to_dict()
        reached = {id: x.distance if paths else x for id, x in found.items() if x is not None}
        assert reached == {id: distance for id, distance in distances.items() if distance <= farthest}


@pytest.mark.parametrize("search", [algorithms.shortest_paths, algorithms.bfs])
def test_a_search_stops_at_its_target(search):
    chain = pregel.Graph([(n, n + 1) for n in range(100)])
    assert search(chain, 0, target=5, compile=False).supersteps <= 8
    assert search(chain, 0, target=[5, -1], skip_unknown=True, compile=False).unknown_ids == 1
    with pytest.raises(pregel.GraphError, match="target names -1"):
        search(chain, 0, target=[5, -1], compile=False)


def test_a_target_refuses_negative_weights():
    with pytest.raises(pregel.GraphError, match="a target needs weights of at least 0"):
        algorithms.shortest_paths(pregel.Graph([(0, 1, 1.0), (0, 2, 5.0), (2, 1, -9.0)]), 0, target=1, compile=False)


@each_way
def test_link_scores(id_type, compile):
    for draw, sample in samples(id_type):
        sample = sample._replace(
            edges=sample.edges + [(hub, id, 1.0) for hub in sample.ids[2:4] for id in sample.ids[4:]]
        )
        network = sample.simple()
        pairs = [tuple(draw.sample(sample.ids, 2)) for _ in range(30)] + [
            tuple(sample.ids[2:4]),
            tuple(sample.ids[:2]),
        ] * 2
        rows = sorted(algorithms.link_scores(sample.graph(), pairs, compile=compile).emitted.to_list())
        assert [row[:2] for row in rows] == sorted(pairs)
        for a, b, *scores in rows:
            [(*_, jaccard)], [(*_, adamic_adar)] = (
                f(network, [(a, b)]) for f in (nx.jaccard_coefficient, nx.adamic_adar_index)
            )
            assert scores == pytest.approx([len(list(nx.common_neighbors(network, a, b))), jaccard, adamic_adar])


@pytest.mark.parametrize(
    ("pair", "cause"), [((1, 1), "two different"), ((1, 9), "not a vertex"), (("1", "2"), "type int")]
)
def test_a_wrong_pair_is_refused(pair, cause):
    with pytest.raises(pregel.GraphError, match=cause):
        algorithms.link_scores(pregel.Graph([(1, 2)]), [pair], compile=False)


def test_no_pairs_have_no_scores():
    assert algorithms.link_scores(pregel.Graph([("a", "b")]), [], compile=False).emitted.to_list() == []
