"""Rows against pandas, and as what algorithms take."""

import datetime
import math
import random
import runpy
import sys
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import pregel_dataflow as pregel
from pregel_dataflow import algorithms
from pregel_dataflow.cli.main import main

PLAIN = {"compile": False}


def rows_of(frame, blocks=3):
    return pregel.Graph([], frame, vertex_value=list(frame)[1:], partitions=blocks).vertices


@pytest.mark.parametrize("seed", range(8))
def test_top_rows_are_those_of_pandas(seed):
    draws = random.Random(seed)
    choices = {"score": [0.5, 1.0, 2.0, -3.0, None], "team": ["a", "", "b", None], "size": [0.0, -0.0, 2.5]}
    frame = pd.DataFrame({"id": range(60)} | {name: draws.choices(some, k=60) for name, some in choices.items()})
    per, ascending, k = [[], ["team"], ["size"], ["team", "size"]][seed % 4], seed > 3, 1 + seed
    ranked = frame.sort_values([*per, "score", "id"], ascending=[*[True] * len(per), ascending, True])
    expected = ranked.groupby(per, dropna=False).head(k) if per else ranked.head(k)
    found = rows_of(frame, 1 + seed % 3).top(k, "score", per=per, ascending=ascending)
    assert found.to_arrow()["id"].to_pylist() == list(expected["id"])


def test_top_edges_and_numbers_that_are_none():
    graph = pregel.Graph([(1, 2, 5.0), (1, 3, 7.0), (2, 3, math.nan), (2, 1, 1.0)], partitions=2)
    assert graph.edges.top(1, per="src").to_list() == [(1, 3, 7.0), (2, 1, 1.0)]
    assert graph.edges.top(0).to_list() == []


def test_joins_keep_the_left_rows():
    people = pd.DataFrame({"id": [3, 1, 2], "name": ["Cy", "Ann", None], "age": [30, 10, 20], "value": [0, 0, 0]})
    graph = pregel.Graph([(1, 2), (2, 3), (3, 4)], people, partitions=2)
    hops = algorithms.bfs(graph, 2, predecessors=True, **PLAIN)
    labels = algorithms.connected_components(pregel.Graph([(4, 9), (1, 2)], partitions=3)).rename("label")
    joined = hops.rename(distance="hops").join(labels, pa.table({"ID": [4], "note": ["x"]})).with_input("NAME")
    assert joined.rename(id="who").to_arrow().to_pydict() == {
        "who": [1, 2, 3, 4],
        "hops": [None, 0, 1, 2],
        "predecessor": [None, None, 2, 3],
        "label": [1, 1, None, 4],
        "note": [None, None, None, "x"],
        "name": ["Ann", None, "Cy", None],
    }
    assert hops.graph.vertices.with_input("age").select("age").to_dict() == {1: 10, 2: 20, 3: 30, 4: None}
    assert graph.with_values(labels.rename(id="who", label="id")).vertices.to_dict()[4] == 4
    assert labels.rename(id="who").join(pd.DataFrame({"who": [9], "n": [5]})).to_dict()[9] == (4, 5)
    assert hops.select("distance").top(1).with_input().to_list() == [(4, (2, None, None))]
    assert graph.with_values(joined).subgraph(lambda vertex: vertex.value.label == 1).edges.to_list() == [(1, 2, 1.0)]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda rows: rows.join(rows), "two columns named 'a'"),
        (lambda rows: rows.rename(a="B"), "two columns named"),
        (lambda rows: rows.rename(a="id"), "two columns named"),
        (lambda rows: rows.rename("x"), "1 names"),
        (lambda rows: rows.rename(c="d"), "'c'.*id, a, b"),
        (lambda rows: rows.top(1), "needs `by`"),
        (lambda rows: rows.top(1, "c"), "no column 'c'"),
        (lambda rows: rows.top(1, "b"), "cannot rank"),
        (lambda rows: rows.top(-1, "a"), "whole number"),
        (lambda rows: rows.with_input(), "no unused columns"),
        (lambda rows: rows.join([("x", 1)]), "type int"),
        (lambda rows: pregel.Graph([(1, 2)]).edges.join(rows), "only rows of vertices"),
    ],
)
def test_bad_arguments(action, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        action(rows_of(pd.DataFrame({"id": [1], "a": [2], "b": [[3]]})))


def test_writing_is_the_commands(tmp_path):
    rows = rows_of(pd.DataFrame({"id": ["=a", "b"], "n": [1, 2], "path": [[1], []]}))
    rows.top(2, "n").write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == ["id,n,path", '"b",2,"[]"', '"\'=a",1,"[1]"']
    rows.write(tmp_path / "out.parquet")
    with pytest.raises(pregel.PregelError, match="overwrite=True"):
        rows.select("n").write(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows.to_arrow().to_pylist()


class Untyped(pregel.Program):
    def compute(self, vertex, messages):
        vertex.value = [vertex.id] * (vertex.id % 3)
        vertex.vote_to_halt()


@pytest.mark.parametrize("run", [lambda g: algorithms.bfs(g, 0, paths=True), lambda g: pregel.run(Untyped(), g)])
def test_lists_reach_arrow_without_python_objects(run):
    leaves = np.arange(1, 100_000)
    result = run(pregel.Graph(pa.table({"src": 0 * leaves, "dst": leaves})))
    tracemalloc.start()
    table, (_, peak) = result.to_arrow(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.columns[-1][5].as_py() in ([0, 5], [5, 5])
    assert peak < 40 * len(leaves)  # an empty list has 56 bytes


def test_sources_and_personalization_as_tables():
    network = nx.gnm_random_graph(30, 70, seed=2, directed=True)
    graph = pregel.Graph.from_networkx(network, partitions=2)
    leaders = algorithms.pagerank(graph, **PLAIN).top(3)
    shares = leaders.to_dict()
    distances = dict.fromkeys(network) | nx.multi_source_dijkstra_path_length(network, set(shares))
    ranks = pytest.approx(nx.pagerank(network, personalization=shares, tol=1e-12, max_iter=999), abs=1e-7)
    for table in (leaders, leaders.to_pandas(), leaders.rename("share").to_arrow()):
        assert algorithms.bfs(graph, table, **PLAIN).to_dict() == distances
        assert algorithms.pagerank(graph, personalization=table, **PLAIN).to_dict() == ranks
    assert algorithms.shortest_paths(graph, pd.DataFrame({"who": list(shares)}), **PLAIN).to_dict() == distances

    more = pd.DataFrame({"id": [*shares, 77, 88], "share": [*shares.values(), 5, 5]})
    calls = [
        (distances, lambda **options: algorithms.bfs(graph, more, **options)),
        (distances, lambda **options: algorithms.shortest_paths(graph, more, **options)),
        (ranks, lambda **options: algorithms.pagerank(graph, personalization=more, **options)),
    ]
    for expected, call in calls:
        with pytest.raises(pregel.GraphError, match=r"77.*1 more.*skip_unknown"):
            call(**PLAIN)
        result = call(skip_unknown=True, **PLAIN)
        assert (result.to_dict(), result.unknown_ids) == (expected, 2)
    with pytest.raises(pregel.GraphError, match="77"):
        algorithms.bfs(graph, [77], skip_unknown=True, **PLAIN)


def test_seeds_as_a_table():
    graph, seeds = (
        pregel.Graph([(1, 2), (3, 4), (5, 6)], partitions=2),
        pd.DataFrame({"id": [1, 4, 9], "team": list("xyz")}),
    )
    with pytest.raises(pregel.GraphError, match="9"):
        algorithms.label_propagation(graph, seeds=seeds, **PLAIN)
    result = algorithms.label_propagation(graph, seeds=seeds, skip_unknown=True, **PLAIN)
    assert (result.to_dict(), result.unknown_ids) == ({1: "x", 2: "x", 3: "y", 4: "y", 5: None, 6: None}, 1)


ROADS = "src,dst,km,opened\na,b,5,2024-01-31 09:30:00\nb,c,6,\na,c,90,2024-02-01\n"


@pytest.mark.parametrize(
    "name", ["pagerank", "shortest_paths", "label_propagation", "semi_clustering", "flatten_hierarchy"]
)
def test_a_field_as_the_weight(tmp_path, name):
    (path := tmp_path / "roads.csv").write_text(ROADS)
    algorithm, source = getattr(algorithms, name), ["a"] * (name == "shortest_paths")
    weighted = {"weighted": True} if name in ("pagerank", "label_propagation") else {}
    expected = algorithm(pregel.read_graph(path, edge_value="km"), *source, **weighted, **PLAIN).to_dict()
    graph = pregel.read_graph(path, edge_value=["opened", "km"], timestamps="opened")
    assert algorithm(graph, *source, weight="km", compile=name == "shortest_paths").to_dict() == expected
    with pytest.raises(pregel.GraphError, match=r"'miles'.*opened, km"):
        algorithm(graph, *source, weight="miles")


def test_one_graph_has_several_weights():
    graph = pregel.Graph(pa.table({"src": [1], "dst": [2], "km": [1.0], "toll": [30.0]}), edge_value=["km", "toll"])
    assert [algorithms.shortest_paths(graph, 1, weight=x, **PLAIN).to_dict()[2] for x in ("km", "toll", "km")] == [
        1,
        30,
        1,
    ]


def test_a_column_named_value_is_no_weight_beside_other_ids():
    graph = pregel.Graph(pa.table({"src_ip": [1], "dst_ip": [2], "value": [50]}), src="src_ip", dst="dst_ip")
    assert graph.edges.to_list() == [(1, 2, 1.0)]


def test_the_command_takes_a_weight_times_and_unknown_sources(tmp_path):
    (path := tmp_path / "roads.csv").write_text(ROADS)
    flags = "--edge-value km --edge-value opened --timestamp opened --weight km --source a --source z --skip-unknown"
    done = CliRunner().invoke(main, ["run", "shortest-paths", str(path), *flags.split(), "--no-compile"])
    assert done.exit_code == 0, done.output
    assert "1 unknown id skipped" in done.output
    assert ["c", "11.0"] in [line.split() for line in done.output.splitlines()]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-31 09:30:00", "NA"], datetime.datetime(2024, 1, 31, 9, 30)),
        (["2024-01-31T09:30:00.1234567+01:00", ""], datetime.datetime(2024, 1, 31, 8, 30, 0, 123456, datetime.UTC)),
        (["1706693400", ""], datetime.datetime(2024, 1, 31, 9, 30, tzinfo=datetime.UTC)),
        (["2024-01-31", "01/02/2024"], "01/02/2024"),
        (["2024-01-31 09:30:00", "2024-01-31 09:30:00Z"], "00Z"),
        (["1706693400", "1706693400000"], "1706693400000"),
        (["2024-01-31 09:30:00 UTC", ""], datetime.datetime(2024, 1, 31, 9, 30, tzinfo=datetime.UTC)),
        (["20240131", ""], "20240131"),
        (["2019", ""], "2019"),
    ],
)
def test_timestamps_in_a_file(tmp_path, cells, expected):
    (path := tmp_path / "log.csv").write_text("src,dst,at\n" + "".join(f"{n},9,{x}\n" for n, x in enumerate(cells)))
    if isinstance(expected, str):
        with pytest.raises(pregel.GraphError, match=f"'at' has.*{expected}"):
            pregel.read_graph(path, edge_value="at", timestamps="at")
    else:
        assert pregel.read_graph(path, edge_value="at", timestamps=["AT"]).edges.to_list() == [
            (0, 9, expected),
            (1, 9, None),
        ]
    with pytest.raises(pregel.GraphError, match="--edge-value"):
        pregel.read_graph(path, timestamps="at")


@pytest.mark.slow
def test_the_example_of_a_pipeline(tmp_path, monkeypatch):
    network = nx.DiGraph(nx.disjoint_union_all(nx.complete_graph(n) for n in (8, 7, 5)).edges)
    network.add_edges_from([(7, 8), (14, 0), (3, 20), (20, 21)])
    nx.to_pandas_edgelist(network).to_csv(tmp_path / "edges.csv", index=False)
    pd.DataFrame({"id": range(22), "name": [f"n{n}" for n in range(22)]}).to_csv(tmp_path / "people.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["", *(str(tmp_path / f"{name}.csv") for name in ("edges", "people", "out"))])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "community_leaders.py"), run_name="__main__")

    giant = network.subgraph(max(nx.weakly_connected_components(network), key=len))
    ranks = nx.pagerank(nx.k_core(giant, 3), tol=1e-12, max_iter=999)
    best = [id for clique in (range(8), range(8, 15)) for id in sorted(clique, key=ranks.get, reverse=True)[:5]]
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found["name"]) == [f"n{id}" for id in best]
    assert list(found["rank"]) == pytest.approx([ranks[id] for id in best], abs=1e-7)


def test_emitted_dicts_of_mixed_types_are_not_written_as_pickles(tmp_path):
    class Emitting(pregel.Program[int, int]):
        def compute(self, vertex, messages):
            vertex.emit({"name": vertex.id, "degree": vertex.out_degree})
            vertex.vote_to_halt()

    rows = pregel.run(Emitting(), pregel.Graph([("a", "b")]), compile=False).emitted
    with pytest.raises(pregel.PregelError, match="Emit a NamedTuple"):
        rows.write(tmp_path / "rows.csv")
    assert not list(tmp_path.iterdir())
    assert sorted(rows.to_list(), key=str) == [{"name": "a", "degree": 1}, {"name": "b", "degree": 0}]
