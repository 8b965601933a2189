"""`pregel update`, and the algorithms that follow a changing graph, on files."""

import datetime

import pandas as pd
import pytest
from click.testing import CliRunner

import pregel_dataflow as pregel
from pregel_dataflow.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Writes the keywords as CSV files, and returns the command's output."""

    def run(line, fails=False, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return " ".join(result.output.split())

    monkeypatch.chdir(tmp_path)
    return run


def test_entities_follow_a_saved_graph(command):
    command("convert day1.csv -o g", day1="src,dst\n1,b\nb,c\nc,d\n")
    command("run track-components g -o e1.csv")
    said = command(
        "update g --add-edges new.csv --remove-edges old.csv --remove-vertices erased.csv",
        new="Source;Target\n7;8\n",
        old="src,dst\nb,c\nx,y\n",
        erased="id,reason\n1,asked\n",
    )
    assert "Added edges 1 Removed edges 2 Added vertices 2 Removed vertices 1 Unknown edges 1" in said
    command("run track-components g --previous e1.csv -o e2.csv --output-emitted events.csv")
    entities = pd.read_csv("e2.csv", dtype={"id": str}).set_index("id").entity
    assert entities["c"] == entities["d"] == 1 and {entities["b"], entities["7"]} == {2, 3}
    assert sorted(pd.read_csv("events.csv").event) == ["created", "created", "split"]
    assert "searched = 0" in command("run track-components g --previous e2.csv")


def test_values_are_read_as_the_graph_has_them(command):
    paid = pd.DataFrame({"src": [1, 1], "dst": 2, "ref": ["5", "x"], "at": datetime.datetime(2024, 1, 1)})
    pregel.Graph(paid, edge_value=["ref", "at"]).save("g")
    command(
        "update g -o h --add-edges new.csv --remove-edges old.csv",
        new="src,dst,AT,ref\n2,3,2024-01-02 09:00:00,6\n",
        old="src,dst,ref\n1,2,5\n",
    )
    expected = [(1, 2, ("x", datetime.datetime(2024, 1, 1))), (2, 3, ("6", datetime.datetime(2024, 1, 2, 9)))]
    assert pregel.open_graph("h").edges.to_list() == expected
    assert "lacks at" in command("update g --add-edges old.csv", fails=True)
    assert pregel.open_graph("g").num_edges == 2


def test_a_column_that_may_be_the_weight_must_be_named(command):
    pregel.Graph([("a", "b", 1.0), ("a", "b", 2.0)]).save("g")
    assert "--edge-value" in command("update g --remove-edges old.csv", fails=True, old="src,dst,km\na,b,2\n")
    command("update g --remove-edges old.csv --edge-value km")
    assert pregel.open_graph("g").edges.to_list() == [("a", "b", 1.0)]


def test_fields_of_vertices_keep_their_text_and_unknown_ones_are_refused(command):
    people = pd.DataFrame({"id": [1], "zip": "x", "born": datetime.date(2000, 1, 1)})
    pregel.Graph([], people, vertex_value=["zip", "born"]).save("g")
    command("update g --add-vertices new.csv", new="id,zip,born\n2,02134,1990-05-06\n")
    assert pregel.open_graph("g").vertices.to_dict()[2] == ("02134", datetime.date(1990, 5, 6))
    assert "zipp, which the graph does not know" in command("update g --add-vertices v.csv", True, v="id,zipp\n2,y\n")


def test_a_property_graph(command):
    people = pd.DataFrame({"id": [1, 2], "name": ["Ann", "Bob"]})
    pregel.PropertyGraph({"P": people, "D": None}, {"USES": ([(1, "phone")], "P", "D")}).save("g")
    flags = "--add-edges USES=uses.csv --add-vertices P=people.csv --remove-vertices P=erased.csv"
    command(f"update g {flags}", uses="src,dst\n2,007\n", people="id,name\n3,Cy\n", erased="id\n1\n")
    graph = pregel.read_property_graph("g")
    assert graph.vertices("P").to_dict() == {2: ("Bob",), 3: ("Cy",)}
    assert graph.vertices("D").to_arrow()["id"].to_pylist() == ["007", "phone"]
    assert "TYPE=PATH" in command("update g --add-edges uses.csv", fails=True)


def test_flows_routes_and_link_scores(command):
    roads = "src,dst,weight\ns,a,3\na,t,2\ns,t,1\nt,z,1\n"
    assert "flow = 3" in command("run maximum-flow roads.csv --source s --target t --no-compile", roads=roads)
    command("run bfs roads.csv --source s --target a --no-compile -o near.csv")
    assert pd.read_csv("near.csv").dropna().id.tolist() == ["a", "s", "t"]
    command("run link-scores roads.csv --pairs pairs.csv --no-compile --output-emitted s.csv", pairs="src,dst\nz,a\n")
    assert pd.read_csv("s.csv")[["src", "common_neighbors", "jaccard"]].values.tolist() == [["z", 1, 0.5]]
