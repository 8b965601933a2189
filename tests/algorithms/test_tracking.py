"""`track_components` and `leiden(previous=)` over random histories, against NetworkX."""

import random
from collections import Counter

import networkx as nx
import pandas as pd
import pytest
from algorithm_samples import each_way_of_an_option
from histories import History

import pregel_dataflow as pregel
from pregel_dataflow import algorithms
from pregel_dataflow.algorithms.communities import leiden


def assert_follows(network, before, result, used):
    """Checks the entities and the events by the rules in the docstring. Returns the entities."""
    after, sizes = result.to_dict(), Counter(before.values())
    components = sorted(map(sorted, nx.connected_components(network.to_undirected())))
    overlaps = Counter((before[id], at) for at, members in enumerate(components) for id in members if id in before)
    claims = {x: min((-n, at) for (y, at), n in overlaps.items() if x == y) for x, _ in overlaps}
    events, numbers = [("removed", entity, None, size) for entity, size in sizes.items() if entity not in claims], []
    for at, members in enumerate(components):
        (number,) = {after[id] for id in members}
        numbers.append(number)
        if offers := [(size, entity) for entity, (size, chosen) in claims.items() if chosen == at]:
            assert number == min(offers)[1]
        else:
            assert number not in used
            events.append(("created", number, None, len(members)))
    for (entity, at), size in overlaps.items():
        if entity != numbers[at]:
            events.append(("merged" if claims[entity][1] == at else "split", entity, numbers[at], size))
    assert len(set(numbers)) == len(numbers) and set(after) == set(network)
    assert Counter(map(tuple, result.emitted.to_list())) == Counter(events)
    used.update(numbers)
    return after


@pytest.mark.parametrize(
    ("id_of", "directed", "layout"),
    [
        (int, True, {"partitions": 3}),
        pytest.param("v{}".format, False, {"partitions": 4, "split_hubs": 3}, marks=pytest.mark.slow),
        pytest.param(lambda n: ("crm", n), True, {"partitions": 1}, marks=pytest.mark.slow),
    ],
)
def test_entities_follow_a_random_history(id_of, directed, layout):
    history = History(3, id_of, directed, size=400, edges=100)
    graph, result, entities, used, searched = history.graph(**layout), None, {}, set(), []
    for day in range(50):
        result = algorithms.track_components(graph, result.to_pandas() if day % 7 == 6 else result)
        entities = assert_follows(history.network, entities, result, used)
        searched.append(result.aggregated["searched"] / len(entities))
        graph = graph.update(**history.step()[0])
    assert searched[0] == 1 and searched[1] < 0.3
    assert graph.explain().count("[cached") <= 3


@pytest.mark.parametrize(
    ("platform", "days"),
    [pytest.param("spark", 3, marks=pytest.mark.slow), pytest.param("connect", 3, marks=pytest.mark.exhaustive)],
)
def test_entities_on_spark_are_the_local_ones(request, spark, platform, days, tmp_path):
    session, history = request.getfixturevalue(platform), History(4, "v{}".format, size=200, edges=60)
    edges = session.createDataFrame(list(history.network.edges(data="weight")), "src string, dst string, weight double")
    graphs = [history.graph(), pregel.Graph(edges, list(history.network.nodes(data="value")), partitions=2)]
    results, before = [None, None], set(spark.sparkContext._jsc.getPersistentRDDs())
    for day in range(days):
        changes, _ = history.step()
        graphs = [graph.update(**changes) for graph in graphs]
        if day == 2:
            results[1].write(f"{tmp_path}/entities.parquet")
            results[1] = session.read.parquet(f"{tmp_path}/entities.parquet")
        results = [algorithms.track_components(*pair) for pair in zip(graphs, results, strict=True)]
        assert results[0].to_arrow().equals(results[1].to_arrow())
        assert Counter(results[0].emitted.to_list()) == Counter(results[1].emitted.to_list())
    graphs[1].close()
    assert platform == "connect" or set(spark.sparkContext._jsc.getPersistentRDDs()) <= before


def test_a_batch_that_comes_twice_changes_nothing():
    graph = pregel.Graph([("a", "b"), ("b", "c"), ("d", "e")])
    batch = {"add_edges": [("c", "d"), ("x", "y")], "remove_edges": [("a", "b")], "remove_vertices": ["e"]}
    once = algorithms.track_components(graph := graph.update(**batch), algorithms.track_components(graph))
    twice = algorithms.track_components(graph.update(**batch), once)
    assert twice.to_dict() == once.to_dict() and twice.emitted.to_list() == []


@pytest.mark.parametrize("kept", [lambda result: result, pregel.Result.to_pandas, pregel.Result.to_dict])
def test_the_number_of_a_removed_entity_is_not_used_again(kept):
    graph, result, numbers = pregel.Graph([("a", "b")]), None, []
    for changes in [{}, {"add_vertices": ["x"]}, {"remove_vertices": ["x"]}, {"add_vertices": ["x"]}]:
        result = algorithms.track_components(graph := graph.update(**changes), result and kept(result))
        numbers.append(result.to_dict().get("x"))
    assert numbers[1] != numbers[3] and result.to_dict()["a"] == 1


def test_an_edited_table_is_not_trusted():
    graph = pregel.Graph([("x", "a"), ("x", "b"), *((f"{n}", f"{n}'") for n in range(9))])
    table = algorithms.track_components(graph).to_pandas()
    after = algorithms.track_components(graph.update(remove_vertices=["x"]), table[table.id != "x"]).to_dict()
    assert after["a"] != after["b"]
    table.loc[table.id == "0", "entity"] = table.entity[table.id == "1"].item()
    after = algorithms.track_components(graph, table).to_dict()
    assert after["0"] == after["0'"] != after["1"] == after["1'"]


@pytest.mark.parametrize("previous", [{"a": "a"}, pd.DataFrame({"id": ["a"], "entity": [1.5]}), ["a"]])
def test_previous_needs_numbers(previous):
    with pytest.raises(pregel.GraphError, match="column `entity` of ints"):
        algorithms.track_components(pregel.Graph([("a", "b")]), previous)


def communities_of(labels, network, max_size=None):
    groups = [{id for id in labels if labels[id] == label} for label in set(labels.values())]
    assert set(labels) == set(network) and all(nx.is_connected(network.subgraph(group)) for group in groups)
    assert max(map(len, groups)) <= (max_size or len(labels))
    return groups


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gathered", "max_size", "days"),
    [(10**6, None, 50), (10**6, 20, 3), (1500, None, 3), pytest.param(1500, 20, 3, marks=pytest.mark.exhaustive)],
)
def test_communities_follow_a_random_history(monkeypatch, gathered, max_size, days):
    monkeypatch.setattr(leiden, "MOST_GATHERED", gathered)
    draw, network = random.Random(0), nx.planted_partition_graph(12, 30, 0.25, 0.012, seed=1)
    graph, kept = pregel.Graph(list(network.edges), list(network), directed=False, partitions=2), []
    labels = algorithms.leiden(graph, max_size=max_size, compile=True).to_dict()
    for day in range(days):
        changes = {
            "remove_edges": draw.sample(list(network.edges), 5),
            "remove_vertices": [draw.choice([*labels.values()])],
        }
        network.remove_edges_from(changes["remove_edges"])
        network.remove_nodes_from(changes["remove_vertices"])
        added = {(draw.choice(list(network)), id) for id in [1000 + day, *draw.sample(list(network), 8)]}
        network.add_edges_from(added := [pair for pair in added if not network.has_edge(*pair)])
        graph, before = graph.update(add_edges=added, **changes), labels
        labels = algorithms.leiden(graph, previous=before, max_size=max_size, compile=True).to_dict()
        fresh = algorithms.leiden(graph, max_size=max_size, compile=True).to_dict()
        ours, best = (nx.community.modularity(network, communities_of(x, network, max_size)) for x in (labels, fresh))
        assert ours > 0.99 * best
        kept.append(sum(labels[id] == before.get(id) for id in labels) / len(labels))
    assert sum(kept) / days > (0.8 if max_size else 0.95)


@each_way_of_an_option
def test_a_new_community_takes_no_label_that_another_keeps(id_type, compile):
    ids = list(map(id_type, range(6)))
    graph = pregel.Graph([(a, b) for a in ids[1:5] for b in ids[1:5] if a < b], ids, directed=False)
    previous = dict.fromkeys(ids[:5], ids[0]) | {ids[5]: id_type(99)}
    found = algorithms.leiden(graph, previous=previous, levels=True, compile=compile).to_dict()
    assert [x.community for x in found.values()] == [ids[1], *[ids[0]] * 4, id_type(99)]
    assert all(x.levels[-1] == x.community for x in found.values())


def test_a_community_too_large_to_divide_is_refused(monkeypatch):
    monkeypatch.setattr(leiden, "MOST_DIVIDED", 5)
    with pytest.raises(pregel.GraphError, match="higher resolution"):
        algorithms.leiden(pregel.Graph(list(nx.complete_graph(5).edges), directed=False), max_size=2, compile=False)
