import datetime
import decimal
from pathlib import Path

import bank
import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest
from bank import rows

import pregel_dataflow as pregel

GRAPH = bank.bank(partitions=2)


def test_its_tables_come_back():
    bank.assert_whole(GRAPH)
    bank.assert_whole(bank.bank(lambda table: table.to_pandas()))


def test_results_become_properties():
    bank.assert_results_come_back(GRAPH)


def test_a_property_is_replaced_in_one_label_only():
    people, firms = pa.table({"id": [1, 2], "x": [1, 2]}), pa.table({"id": [1], "x": [3]})
    graph = pregel.PropertyGraph({"Person": people, "Firm": firms})
    changed = graph.with_properties("Person", pd.DataFrame({"id": [2], "x": [9]}))
    assert rows(changed.match("(v)").select("v.label", "v.x")) == [("Firm", 3), ("Person", 9), ("Person", None)]
    assert rows(graph.vertices("Person")) == [(1, 1), (2, 2)]


def test_a_projection_has_the_weights_that_are_named():
    graph = pregel.PropertyGraph(
        edges={"E": (pa.table({"src": [1, 1, 2], "dst": [2, 3, 3], "km": [1, 5, 1]}), "A", "A")}
    )
    assert pregel.algorithms.shortest_paths(graph.project("E", edge_value="km"), 1).to_dict() == {1: 0, 2: 1, 3: 2}
    with pytest.raises(pregel.PregelError, match="km"):
        pregel.algorithms.shortest_paths(graph.project("E"), 1)


def test_counts_join_with_other_results():
    counts = GRAPH.match("(a)-[:PAYS]->()").count_by("a")
    assert rows(counts.join(GRAPH.vertices("Account")))[2] == (3, 1, True)
    assert counts.top(2).to_dict() == {1: 2, 2: 2}


def test_it_is_saved_and_opened(tmp_path):
    GRAPH.save(tmp_path / "bank")
    bank.assert_whole(pregel.read_property_graph(tmp_path / "bank", partitions=3))
    with pytest.raises(pregel.GraphError, match="read_property_graph"):
        pregel.open_graph(tmp_path / "bank")
    pregel.Graph([(1, 2)]).save(tmp_path / "plain")
    with pytest.raises(pregel.GraphError, match="open_graph"):
        pregel.read_property_graph(tmp_path / "plain")


def test_added_properties_are_saved(tmp_path):
    GRAPH.with_properties("Customer", pa.table({"id": ["bob"], "score": [0.5]})).save(tmp_path / "bank")
    found = pregel.read_property_graph(tmp_path / "bank").match("(c)", lambda c: c.score)
    assert rows(found.select("c.id", "c.name", "c.score")) == [("bob", "Bob", 0.5)]


def test_format_3_opens():
    bank.assert_whole(pregel.read_property_graph(Path(__file__).parents[1] / "graphs" / "format_3"))


def test_it_comes_back_from_the_files_for_neo4j(tmp_path):
    GRAPH.write(tmp_path / "files")
    again = pregel.read_property_graph(tmp_path / "files")
    bank.assert_whole(again)
    bank.assert_round_trips(again)
    with pytest.raises(pregel.PregelError, match="exists"):
        GRAPH.write(tmp_path / "files")


def test_one_file_of_apoc_with_several_labels_for_a_node(tmp_path):
    lines = ["_id,_labels,name,_start,_end,_type,since", "0,:Person:Admin,Ann,,,,", "1,:Person,Bob,,,,"]
    (tmp_path / "all.csv").write_text("\n".join([*lines, "2,:Film,Up,,,,", ",,,0,1,KNOWS,2020", ",,,1,2,SAW,"]))
    graph = pregel.read_property_graph(tmp_path / "all.csv")
    assert rows(graph.match("(a:Person)-[e]->(b)").select("a.name", "e.type", "b.name")) == [
        ("Ann", "KNOWS", "Bob"),
        ("Bob", "SAW", "Up"),
    ]
    assert rows(graph.match("(a:Admin)-[e]->()").select("e.since")) == [(2020,)]


def test_it_is_written_as_graphml(tmp_path):
    GRAPH.write(tmp_path / "bank.graphml")
    network = nx.read_graphml(tmp_path / "bank.graphml")
    assert sorted(label for _, label in network.nodes(data="label")) == ["Account"] * 5 + ["Customer"] * 3
    assert sorted(type for *_, type in network.edges(data="type")) == ["OWNS"] * 4 + ["PAYS"] * 6


def test_it_is_drawn():
    picture = GRAPH.show(("Customer", "ann"), hops=1)
    assert set(picture.vertices) == {("Customer", "ann"), ("Account", "1"), ("Account", "4")}
    assert "OWNS" in picture.html


ONE = pa.table({"id": [1]})
EDGE = pa.table({"src": [1], "dst": [1]})


@pytest.mark.parametrize(
    ("vertices", "edges", "cause"),
    [
        ({"Person": ONE}, {"E": (EDGE, "Person", "person")}, "label 'person'.*'Person'"),
        ({"A": ONE}, {"E": EDGE}, "source's label"),
        (ONE, {}, "must be a dict"),
        ({"A": pa.table({"id": ["1"]})}, {"E": (EDGE, "A", "A")}, "ids of A differ in type"),
        ({"A": pa.table({"id": [1, None]}), "B": ONE}, {}, "id of A has 1"),
        ({"A": pa.table({"id": [7, 7], "x": [1, 2]}), "B": ONE}, {}, "7 of A"),
        ({"A": pa.table({"key": [1], "x": [1]})}, {}, "vertices of A.*'id'"),
        ({"A": None}, {}, "at least one table"),
    ],
)
def test_bad_tables_are_named(vertices, edges, cause):
    with pytest.raises(pregel.GraphError, match=cause):
        pregel.PropertyGraph(vertices, edges).match("(a)").count()


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pd.to_datetime(["2026-01-05 23:00"]).tz_localize("America/New_York"), "in the zone America/New_York"),
        (pd.Categorical(["low"], ["low", "high"], ordered=True), "an ordered category"),
    ],
)
def test_a_column_that_would_change_its_meaning_is_refused(column, cause):
    with pytest.raises(pregel.GraphError, match=f"x in the vertices of A is {cause}"):
        pregel.PropertyGraph({"A": pd.DataFrame({"id": [1], "x": column})})


def test_decimals_and_durations_come_back_from_the_files_for_neo4j(tmp_path):
    amounts, waits = [decimal.Decimal("9.50"), decimal.Decimal(100)], [datetime.timedelta(n) for n in (9, 20)]
    pays = pa.table({"src": [1, 2], "dst": [2, 3], "amount": amounts, "wait": waits})
    pregel.PropertyGraph(edges={"PAYS": (pays, "A", "A")}).write(tmp_path / "out")
    assert rows(pregel.read_property_graph(tmp_path / "out").edges()) == list(
        zip([1, 2], [2, 3], amounts, waits, strict=True)
    )


def test_a_vertex_with_two_new_values_is_named():
    with pytest.raises(pregel.GraphError, match="vertex 1 of Account is listed twice"):
        bank.bank().with_properties("Account", pa.table({"id": [1, 1], "z": [1, 2]})).match("(a)").count()
