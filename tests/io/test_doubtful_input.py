"""Input that could give a wrong answer in silence. Any warning that a test does not expect is an error."""

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pregel_dataflow as pregel
from pregel_dataflow import algorithms
from pregel_dataflow.io import writing

ROADS = [("a", "b", 5), ("b", "c", 6), ("a", "c", 90)]


@pytest.fixture
def read(tmp_path):
    def of(text, **options):
        (path := tmp_path / "edges.txt").write_text(text)
        return pregel.read_graph(path, **options)

    return of


@pytest.fixture(
    params=[
        "pandas",
        "arrow",
        "csv",
        "json",
        "parquet",
        "networkx",
        pytest.param("spark", marks=pytest.mark.exhaustive),
    ]
)
def roads(request, read, tmp_path):
    """Makes the graph with its weights in a column of some name."""

    def of(name, **options):
        frame = pd.DataFrame(ROADS, columns=["src", "dst", name])
        frame.to_parquet(tmp_path / "roads.parquet")
        return {
            "pandas": lambda: pregel.Graph(frame, **options),
            "arrow": lambda: pregel.Graph(pa.table(frame), **options),
            "csv": lambda: read(frame.to_csv(index=False), **options),
            "json": lambda: read(frame.to_json(orient="records", lines=True), **options),
            "parquet": lambda: pregel.read_graph(tmp_path / "roads.parquet", **options),
            "networkx": lambda: pregel.Graph.from_networkx(
                nx.DiGraph([(a, b, {name: w}) for a, b, w in ROADS]), **options
            ),
            "spark": lambda: pregel.Graph(request.getfixturevalue("spark").createDataFrame(frame), **options),
        }[request.param]()

    return of


def distances(graph, source="a"):
    return algorithms.shortest_paths(graph, source, compile=False, runner="local").to_dict()


def test_weights_in_a_column_of_another_name(roads):
    with pytest.raises(pregel.GraphError, match=r"'cost'.*edge_value"):
        distances(roads("cost"))
    assert distances(roads("cost", edge_value="cost"))["c"] == 11
    assert distances(roads("cost", edge_value=[]))["c"] == 1


@pytest.mark.parametrize(
    ("name", "options", "is_refused"),
    [
        *(
            (name, {}, name in ("flatten_hierarchy", "minimum_spanning_forest", "semi_clustering", "shortest_paths"))
            for name in algorithms.__all__
            if name not in ("cycles", "distances", "earliest_arrival", "modularity", "personalized_pagerank")
            if name not in ("link_scores", "maximum_flow")
        ),
        ("link_scores", {"pairs": [("a", "b")]}, False),
        ("maximum_flow", {"source": "a", "target": "b"}, True),
        ("cycles", {"max_length": 3}, False),
        *((name, {"source": "a"}, False) for name in ("distances", "personalized_pagerank")),
        *((name, {"weighted": True}, True) for name in ("betweenness", "leiden", "random_walks")),
        ("pagerank", {"weighted": True}, True),
        ("pagerank", {"personalization": {"a": 1}}, False),
        ("label_propagation", {"weighted": True}, True),
        ("label_propagation", {"seeded": True}, False),
    ],
)
def test_only_algorithms_that_read_weights_are_refused(name, options, is_refused):
    graph = pregel.Graph(pa.table({"src": ["a"], "dst": ["b"], "qty": [5]}), {"a": 1})
    options = {"source": "a"} if name in ("bfs", "shortest_paths") else options
    if is_refused:
        with pytest.raises(pregel.GraphError, match="'qty'"):
            getattr(algorithms, name)(graph, compile=False, **options)
    else:
        assert getattr(algorithms, name)(graph, compile=False, **options).to_dict().keys() == {"a", "b"}


class Counts(pregel.Program[float, float]):
    def compute(self, v, messages):
        v.value += len([e.target for e in v.edges])
        v.vote_to_halt()


class Adds(Counts):
    def compute(self, v, messages):
        v.value = sum(map(lambda e: e.value, v.edges), 0.0)  # noqa: C417
        v.vote_to_halt()


class Inherits(Adds):
    def compute(self, v, messages):
        super().compute(v, messages)


class AddsInBlocks(pregel.BlockProgram[float, float]):
    def compute(self, block, messages):
        block.values = [float(len(block.edge_values))] * len(block.ids)
        block.vote_to_halt()


def test_only_programs_that_read_edge_values_are_refused():
    graph = pregel.Graph(pa.table({"src": ["a"], "dst": ["b"], "km": [5]}))
    assert pregel.run(Counts(), graph, compile=False).to_dict() == {"a": 1, "b": 0}
    for program in (Adds(), Inherits(), AddsInBlocks()):
        with pytest.raises(pregel.GraphError, match="'km'"):
            pregel.run(program, graph, compile=False)


@pytest.mark.parametrize("in_file", [False, True])
def test_a_table_of_parents_with_unused_columns(in_file, tmp_path):
    parts = pd.DataFrame({"id": ["bike", "wheel"], "parent": [None, "bike"], "qty": [1, 2], "price": [99, 9]})
    parts.to_csv(path := tmp_path / "parts.csv", index=False)

    def wheels(**options):
        graph = pregel.read_graph(None, path, **options) if in_file else pregel.Graph([], parts, **options)
        return algorithms.flatten_hierarchy(graph, compile=False).to_dict()["wheel"].quantity

    for options, unused in (({}, "'parent'"), ({"vertex_value": "parent"}, "'qty'")):
        with pytest.raises(pregel.GraphError, match=unused):
            wheels(**options)
    assert (wheels(vertex_value=["parent", "qty"]), wheels(vertex_value="parent", edge_value=[])) == (2, 1)


def test_a_warm_start_from_a_column_that_is_not_read():
    with pytest.raises(pregel.GraphError, match="'rank'"):
        algorithms.pagerank(
            pregel.Graph([(1, 2)], pa.table({"id": [1], "rank": [0.5]})), warm_start=True, compile=False
        )


def test_tuples_can_be_unweighted():
    assert distances(pregel.Graph(ROADS, edge_value=[]))["c"] == 1


def test_a_frame_whose_columns_are_numbers():
    assert distances(pregel.Graph(pd.DataFrame(ROADS), src=0, dst=1, edge_value=2))["c"] == 11


@pytest.mark.parametrize("directed", [True, False])
def test_the_edges_of_a_result_can_be_read_again(directed, tmp_path):
    def edges(graph):
        return pregel.run(Counts(), graph, compile=False).edges

    given = [*ROADS, ("c", "c", 0.5), ("b", "a", 7)]
    expected = sorted(given if directed else given + [(b, a, weight) for a, b, weight in given if a != b])
    written = edges(pregel.Graph(given, directed=directed))
    frame = written.to_pandas()
    graphs = [pregel.Graph(rows) for rows in (written.to_list(), written.to_arrow(), frame)]
    for path in (tmp_path / "edges.csv", tmp_path / "edges.parquet"):
        writing.destination(str(path), overwrite=False).write(written.to_arrow())
        graphs.append(pregel.read_graph(path))
    if not directed:
        graphs.append(pregel.Graph(frame[frame.src <= frame.dst], directed=False))
    for graph in graphs:
        assert sorted(edges(graph).to_list()) == expected


@pytest.mark.parametrize("marker", ["\\N", "NULL", "None", "NA", "nan", "-", "#N/A"])
def test_ids_that_look_like_nulls(marker, read):
    def components(**options):
        graph = read(f"1,2\n2,{marker}\n3,4\n4,{marker}\n", **options)
        return algorithms.connected_components(graph).to_dict()

    for options in ({}, {"id_type": str}):
        with pytest.raises(pregel.GraphError, match=r"line 2.*\(2 .*--null-id") as caught:
            components(**options)
        assert marker in str(caught.value)
    assert components(null_ids=[marker]) == {1: 1, 2: 1, 3: 3, 4: 3}
    assert len(components(null_ids=[])) == 5


@pytest.mark.parametrize("time", ["1082040961", "1082040961000", "1082040961.5", "1.082040961E9", "20240131"])
def test_times_in_the_third_column(time, read):
    text = f"1 2 {time}\n2 3 {time}\n"
    assert algorithms.bfs(read(text), 1, compile=False).to_dict()[3] == 2
    with pytest.raises(pregel.GraphError, match="times"):
        distances(read(text), 1)
    assert distances(read(text, edge_value=3), 1)[3] == 2 * float(time)
    assert distances(read(text, edge_value=[]), 1)[3] == 2


@pytest.mark.parametrize("size", [3, 4, 9])
@pytest.mark.parametrize("labels", [str, "v{}".format])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_an_adjacency_matrix_is_named(size, labels, weight, read):
    network = nx.relabel_nodes(nx.cycle_graph(size, nx.DiGraph), labels)
    nx.set_edge_attributes(network, {edge: 2 + at for at, edge in enumerate(network.edges)}, "weight")
    matrix = nx.to_pandas_adjacency(network, weight=weight, dtype=int)
    for header, index, separator in ((False, False, " "), (True, False, ","), (False, True, "\t"), (True, True, ",")):
        with pytest.raises(pregel.GraphError, match="adjacency matrix"):
            read(matrix.to_csv(header=header, index=index, sep=separator))
    for array in (matrix.to_numpy(), nx.to_scipy_sparse_array(network)):
        with pytest.raises(pregel.GraphError, match="adjacency matrix"):
            pregel.Graph(array)
    assert distances(pregel.Graph(np.array([[1, 2, 5], [2, 3, 6], [1, 3, 90]])), 1)[3] == 11
    with pytest.raises(pregel.GraphError, match="adjacency matrix"):
        pregel.Graph(np.array([[1, 5, 0], [0, 0, 7], [2, 0, 0]]))


@pytest.mark.parametrize("network", [nx.cycle_graph(5), nx.cycle_graph(2500), nx.petersen_graph(), nx.star_graph(4)])
@pytest.mark.parametrize("options", [{}, {"edge_value": []}])
def test_lists_of_neighbours_are_named(network, options, read):
    rows = [" ".join(str(other + 1) for other in network[id]) for id in network]
    with pytest.raises(pregel.GraphError, match="METIS"):
        read("\n".join([f"{len(network)} {network.number_of_edges()}", *rows]), **options)
    adjacency = "\n".join(f"{id} {row}" for id, row in enumerate(rows, 1))
    with pytest.raises(pregel.GraphError, match="adjacency list"):
        read(adjacency, **options)


def test_a_first_row_that_may_count_the_others(read):
    text = "4 3\n1 2\n1 3\n2 4\n"
    with pytest.raises(pregel.GraphError, match="--skip-lines"):
        read(text)
    assert (distances(read(text, skip_lines=1), 4)[3], distances(read(text, header=False), 4)[3]) == (None, 1)
