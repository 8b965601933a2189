"""`update` and `drop_isolated`, against NetworkX."""

import datetime
import gc
import uuid
from decimal import Decimal

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest
from histories import History

import pregel_dataflow as pregel

ID_KINDS = {"int": int, "str": "v{}".format, "uuid": lambda n: uuid.UUID(int=n), "pair": lambda n: (f"s{n % 3}", n)}


@pytest.mark.parametrize(
    ("kind", "directed", "layout"),
    [
        ("int", True, {"partitions": 3}),
        ("str", False, {"partitions": 4}),
        ("uuid", True, {"partitions": 1}),
        ("pair", False, {"partitions": 2}),
        ("str", True, {"partitions": 3, "split_hubs": 3}),
        ("int", False, {"partitions": 5, "partitioner": lambda id: id // 10}),
    ],
)
def test_a_random_history(kind, directed, layout):
    history = History(len(kind) + directed, ID_KINDS[kind], directed)
    graph = history.graph(**layout)
    for day in range(50):
        changes, counts = history.step()
        graph = graph.update(**changes)
        assert graph.changes == counts
        history.assert_equals(graph)
        if day % 5 == 0:
            history.assert_messages_arrive(graph)


@pytest.mark.parametrize(
    ("platform", "days"),
    [
        pytest.param("spark", 5, marks=pytest.mark.slow),
        pytest.param("serverless", 2, marks=pytest.mark.slow),
        *(pytest.param(platform, 50, marks=pytest.mark.exhaustive) for platform in ("spark", "connect")),
    ],
)
def test_a_history_on_spark_caches_only_its_last_graphs(request, spark, platform, days):
    def cached():
        return {x for x in spark.sparkContext._jsc.getPersistentRDDs().values() if "pregel" in (x.name() or "")}

    session, history, before = request.getfixturevalue(platform), History(0, ID_KINDS["str"]), len(cached())
    edges = session.createDataFrame(list(history.network.edges(data="weight")), "src string, dst string, weight double")
    graph = pregel.Graph(edges, list(history.network.nodes(data="value")), partitions=2)
    for _ in range(days):
        changes, counts = history.step()
        changes["add_edges"] = session.createDataFrame(changes.get("add_edges", []), edges.schema)
        graph = graph.update(**changes)
        assert graph.changes == counts
    history.assert_equals(graph)
    history.assert_messages_arrive(graph)
    assert graph.explain().count("[cached") <= (2 if days == 5 else 3)
    graph.close()
    assert len(cached()) <= before


def test_a_long_chain_is_loaded_late_and_again_after_it_is_closed():
    graph = pregel.Graph([(0, 1)])
    for day in range(1, 366):
        graph = graph.update(add_edges=[(day, day + 1)], remove_vertices=[day - 1])
    for _ in range(2):
        assert graph.edges.to_list() == [(365, 366, 1.0)]
        gc.collect()
        assert graph.num_vertices == 2 and graph.explain().count("[cached") == 1
        assert len(graph.explain().splitlines()) == 2
        graph.close()


def test_the_old_graph_stays_as_it_was_and_may_be_closed():
    old = pregel.Graph([("a", "b")])
    new = old.update(remove_vertices=["a"])
    assert (new.num_vertices, old.num_edges, old.changes) == (1, 1, None)
    old.close()
    assert new.update(add_edges=[("b", "c")]).edges.to_list() == [("b", "c", 1.0)]


def test_tables_have_the_columns_that_the_graph_was_made_from():
    day = datetime.date(2024, 1, 1)
    paid = pd.DataFrame({"payer": ["a", "a", "a"], "payee": "b", "ref": ["x", "y", None], "day": day, "note": 0})
    people = pd.DataFrame({"name": ["a", "b"], "age": [30, 40], "city": ["Oslo", "Rome"]})
    graph = pregel.Graph(
        paid, people, src="payer", dst="payee", id="name", edge_value=["ref", "day"], vertex_value=["age", "city"]
    )
    graph = graph.update(
        add_edges=paid[:1].assign(payee="c"),
        remove_edges=paid[1:].drop(columns=["day", "note"]),
        add_vertices=pd.DataFrame({"Name": ["b", "d"], "AGE": [41, 5]}),
    )
    assert graph.edges.to_list() == [("a", "b", ("x", day)), ("a", "c", ("x", day))]
    assert graph.vertices.to_dict() == {"a": (30, "Oslo"), "b": (41, "Rome"), "c": None, "d": (5, None)}
    assert graph.update(remove_edges=graph.edges).num_edges == 0


def test_ids_may_outgrow_their_first_type():
    graph = pregel.Graph(pa.table({"src": pa.array([1], pa.int8()), "dst": pa.array([2], pa.int8())}))
    assert graph.update(add_edges=[(2, 2**40)]).edges.to_arrow()["dst"].to_pylist() == [2, 2**40]


def test_an_empty_graph_takes_the_types_of_its_first_changes():
    graph = (empty := pregel.Graph([], directed=False)).update([("a", "b", 2)], remove_vertices=["c"])
    assert graph.edges.to_list() == [("a", "b", 2)] and graph.changes == (1, 0, 2, 0, 0, 1)
    for search, label in ((pregel.algorithms.track_components, 1), (pregel.algorithms.leiden, "a")):
        assert search(graph, previous=search(empty, compile=False), compile=False).to_dict() == {"a": label, "b": label}


def test_equal_decimals_match_at_any_scale():
    graph = pregel.Graph([(1, 2, Decimal("1.50")), (1, 2, Decimal(2))])
    assert graph.update(remove_edges=[(1, 2, Decimal("1.5"))]).edges.to_list() == [(1, 2, 2)]


@pytest.mark.parametrize(
    ("edges", "changes", "cause"),
    [
        ([(1, 2)], {"add_edges": [("1", "2")]}, "ids are of type int"),
        ([(1, 2)], {"remove_vertices": ["1"]}, "ids are of type int"),
        ([(1, 2)], {"add_edges": [(1, None), (2, 3)]}, "cannot be null"),
        ([(1, 2)], {"add_edges": [(1, 2, 0.5)]}, "the graph has none"),
        ([(1, 2)], {"add_vertices": [(1, "x")]}, "the graph has none"),
        ([(1, 2, 0.5)], {"add_edges": [(1, 2)]}, "lacks weight"),
        ([(1, 2, 0.5)], {"remove_edges": pd.DataFrame({"src": [1], "dst": 2, "km": 0.5})}, "km, which the graph"),
        ([(1, 2, 0.5)], {"remove_edges": [(1, 2, None)]}, "has null for its value"),
        ([(1, 2, 5)], {"add_edges": [(1, 2, 0.5)]}, "cannot be held"),
        ([(1, 2, "x")], {"remove_edges": [(1, 2, 7)]}, "cannot be held"),
    ],
)
def test_changes_that_do_not_fit_are_refused(edges, changes, cause):
    with pytest.raises(pregel.GraphError, match=cause):
        pregel.Graph(edges).update(**changes).num_edges  # noqa: B018


@pytest.mark.parametrize("split_hubs", [False, 1])
def test_no_byte_of_what_is_erased_is_saved(tmp_path, split_hubs):
    def saved():
        return b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    edges = [("ann", "SECRET-id", "SECRET-1"), ("SECRET-id", "bob", "SECRET-2"), ("ann", "bob", "SECRET-3")]
    vertices = [("SECRET-id", "SECRET-4"), ("bob", "SECRET-5"), ("ann", "stays")]
    pregel.Graph([*edges, ("bob", "ann", "stays")], vertices, partitions=2, split_hubs=split_hubs).save(tmp_path / "g")
    assert b"SECRET" in saved()
    changes = {"remove_vertices": ["SECRET-id"], "remove_edges": [("ann", "bob")], "add_vertices": [("bob", "new")]}
    pregel.open_graph(tmp_path / "g").update(**changes).save(tmp_path / "g", overwrite=True)
    assert b"SECRET" not in saved()
    assert pregel.open_graph(tmp_path / "g").edges.to_list() == [("bob", "ann", "stays")]


def test_a_property_graph_is_updated():
    people = pd.DataFrame({"id": [1, 2, 3], "name": ["Ann", "Bob", "Cy"], "age": [30, 40, 50]})
    paid = pd.DataFrame({"src": [1, 1, 2], "dst": [2, 2, 3], "ref": ["x", "y", "z"]})
    uses = [([(1, "phone")], "Person", "Device"), ([("phone", "hub")], "Device", "Device")]
    graph = pregel.PropertyGraph(
        {"Person": people, "Device": None},
        {"PAYS": (paid, "Person", "Person"), "KNOWS": ([(1, 2)], "Person", "Person"), "USES": uses},
        partitions=2,
    )
    graph = graph.update(
        add_edges={"USES": ([(2, "phone")], "Person", "Device"), "PAYS": [(4, 1)]},
        remove_edges={"PAYS": paid[:1], "KNOWS": [(2, 1)]},
        add_vertices={"Person": pd.DataFrame({"id": [2], "age": [41]})},
        remove_vertices={"Person": [3], "Device": ["hub", "none"]},
    )
    assert graph.changes == (2, 3, 1, 2, 1, 1)
    assert graph.edges("PAYS").to_arrow().to_pydict() == {"src": [1, 4], "dst": [2, 1], "ref": ["y", None]}
    assert graph.vertices("Person").to_dict() == {1: ("Ann", 30), 2: ("Bob", 41), 4: (None, None)}
    assert graph.match("(a)-[:USES]->(d)<-[:USES]-(b), (a)-[:KNOWS]->(b)", compile=False).count() == 1
    assert graph.update(remove_edges={"PAYS": [(1, 2)]}).changes.removed_edges == 1
    for changes, cause in [
        ({"add_edges": {"USES": [(1, "phone")]}}, "must be .table, 'Person', 'Device'"),
        ({"add_edges": {"PAY": paid}}, "PAYS"),
        ({"add_edges": {"PAYS": paid.assign(ref=1)}}, "Cast it"),
        ({"add_vertices": {"Person": people.assign(nam="")}}, "name"),
        ({"remove_vertices": {"Person": ["1"]}}, "of type int"),
    ]:
        with pytest.raises(pregel.PregelError, match=cause):
            graph.update(**changes)


@pytest.mark.parametrize("split_hubs", [False, 2])
@pytest.mark.parametrize("directed", [True, False])
def test_a_subgraph_drops_isolated_vertices(directed, split_hubs):
    history = History(1, ID_KINDS["str"], directed)
    graph = history.graph(partitions=3, split_hubs=split_hubs)
    graph, network = graph.subgraph(edges=lambda edge: edge.value > 0, drop_isolated=True), history.network
    network.remove_edges_from([(a, b, key) for a, b, key, x in network.edges(data="weight", keys=True) if not x])
    network.remove_nodes_from(list(nx.isolates(network)))
    history.assert_equals(graph)
    history.assert_messages_arrive(graph)


@pytest.mark.slow
def test_many_text_ids_are_found_among_others():
    ids = [f"{'é' * (n % 2)}{n}" for n in range(300_000)]
    graph = pregel.Graph(pa.table({"src": ids[1:], "dst": ids[:-1]}), partitions=1)
    chosen = [*ids[::2], "", "zz", "1x"]
    assert set(graph.subgraph(pa.table({"id": chosen})).vertices.to_dict()) == set(ids[::2])
