import dataclasses
import datetime
import json
import pickle
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from samples import assert_same, random_network

import pregel_dataflow as pregel
from pregel_dataflow import algorithms
from pregel_dataflow.cli.main import main
from pregel_dataflow.spark.files import LocalFiles
from pregel_dataflow.storage import batches, saved

NETWORK = random_network(0, True)


@pytest.fixture
def path(tmp_path):
    pregel.Graph.from_networkx(NETWORK, partitions=2).save(tmp_path / "my graph")
    return tmp_path / "my graph"


def parts(path):
    return sorted(path.glob("*/part-*"))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("partitioner", [None, len])
def test_it_opens_with_any_blocks_and_no_pickle(tmp_path, monkeypatch, directed, partitioner):
    network = random_network(3, directed, "v{}".format)
    monkeypatch.setattr(batches, "_SMALL_BYTES", 64)
    pregel.Graph.from_networkx(network, partitions=3, partitioner=partitioner).save(tmp_path)
    monkeypatch.setattr(pickle, "loads", None)
    for blocks in (None, 1, 3, 7):
        assert_same(graph := pregel.open_graph(tmp_path, partitions=blocks), network)
        assert len(graph._blocks.facts) == (blocks or 3)


VALUES = [
    (Decimal("1.10"), {"k": [1, None]}, {2.5}, (b"\0", True), datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)),
    (None, {}, set(), (b"", False), None),
]


def rich_graph():
    edges = pa.table(
        {
            "a": ["x", "x", "y"],
            "i": [1, 1, -2],
            "b": ["y", "y", "y"],
            "j": [-2, -2, -2],
            "km": [1.5, None, 0.0],
            "day": [datetime.date(2024, 1, n) for n in (3, 2, 1)],
        }
    )
    options = {"src": ["a", "i"], "dst": ["b", "j"], "id": ["system", "key"], "edge_value": ["km", "day"]}
    return pregel.Graph(edges, zip([("x", 1), ("z", 0)], VALUES, strict=True), **options, directed=False, partitions=2)


def assert_rich(graph):
    assert graph.vertices.to_list() == [(("x", 1), VALUES[0]), (("y", -2), None), (("z", 0), VALUES[1])]
    x, y, day = ("x", 1), ("y", -2), lambda n: datetime.date(2024, 1, n)
    assert graph.edges.to_list() == [(x, y, (1.5, day(3))), (x, y, (None, day(2))), (y, y, (0.0, day(1)))]
    assert algorithms.bfs(graph, y, compile=False).to_arrow().to_pydict() == {
        "system": list("xyz"),
        "key": [1, -2, 0],
        "value": [1, 0, None],
    }


def test_values_keep_their_types(tmp_path):
    rich_graph().save(tmp_path)
    assert_rich(pregel.open_graph(tmp_path))


def test_format_1_opens():
    """Commit bd9b263 wrote these. They must never be written again."""
    assert_rich(pregel.open_graph(Path(__file__).with_name("format_1") / "rich"))
    plain = pregel.open_graph(Path(__file__).with_name("format_1") / "plain")
    assert plain.edges.to_list() == [(1, 2, 1.0), (2, 3, 1.0), (3, 1, 1.0), (3, 4, 1.0), (3, 4, 1.0)]
    assert algorithms.bfs(plain, 4, direction="in", compile=False).to_dict() == {1: 3, 2: 2, 3: 1, 4: 0}


def test_an_empty_graph_and_a_doubt_are_saved(tmp_path):
    pregel.Graph([]).save(tmp_path / "empty")
    assert pregel.open_graph(tmp_path / "empty").num_vertices == 0
    pregel.Graph(pa.table({"src": [1], "dst": [2], "cost": [5]})).save(tmp_path / "costs")
    with pytest.raises(pregel.GraphError, match="cost"):
        algorithms.shortest_paths(pregel.open_graph(tmp_path / "costs"), 1, compile=False)
    unweighted = pregel.read_graph(tmp_path / "costs", edge_value=[])
    assert algorithms.shortest_paths(unweighted, 1, compile=False).to_dict() == {1: 0, 2: 1}


def test_objects_are_refused(tmp_path):
    with pytest.raises(pregel.GraphError, match="pickle"):
        pregel.Graph([(1, 2)], [(1, Path("a"))]).save(tmp_path / "graph")
    assert not list(tmp_path.iterdir())


def test_it_replaces_only_a_saved_graph_and_only_on_request(path):
    other = pregel.open_graph(path).subgraph(range(9))
    with pytest.raises(pregel.PregelError, match="overwrite"):
        other.save(path)
    assert_same(pregel.open_graph(path), NETWORK)
    stale = pregel.open_graph(path)
    other.save(path, overwrite=True)
    with pytest.raises(pregel.GraphError, match="replaced"):
        stale.num_edges  # noqa: B018
    assert_same(pregel.open_graph(path), NETWORK.subgraph(range(9)))
    assert len(list(path.iterdir())) == 2
    (path / "notes.txt").write_text("mine")
    for taken in (path, path / "notes.txt"):
        with pytest.raises(pregel.PregelError, match=r"notes\.txt"):
            other.save(taken, overwrite=True)
    assert (path / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_what_was_there(path, full_disk):
    before, ends = sorted(path.parent.rglob("*")), np.arange(20_000)
    large = pregel.Graph(pa.table({"src": ends, "dst": ends}))
    for target in (path, path.with_name("new")):
        with full_disk(10_000), pytest.raises(pregel.PregelError, match=target.name):
            large.save(target, overwrite=True)
    assert sorted(path.parent.rglob("*")) == before
    assert_same(pregel.open_graph(path), NETWORK)


def test_a_killed_save_is_no_graph_and_not_in_the_way(path):
    next(path.glob("*.json")).unlink()
    for read in (pregel.open_graph, pregel.read_graph):
        with pytest.raises(pregel.GraphError, match="partial"):
            read(path)
    pregel.Graph([(1, 2)]).save(path)
    assert (pregel.open_graph(path).num_edges, len(list(path.iterdir()))) == (1, 2)


def rewrite(path, **changes):
    manifest = next(path.glob("*.json"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def flip(file):
    data = bytearray(file.read_bytes())
    data[data.index(pq.read_table(file)["chunk"][2].as_py()) + 400] ^= 1
    file.write_bytes(data)


DAMAGE = {
    "missing": lambda path: parts(path)[1].unlink(),
    "checksum": lambda path: flip(parts(path)[0]),
    "Parquet": lambda path: parts(path)[0].write_bytes(parts(path)[0].read_bytes()[:900]),
    "folder": lambda path: shutil.rmtree(parts(path)[0].parent),
    "manifest": lambda path: rewrite(path, directed=False),
    "cannot be read": lambda path: next(path.glob("*.json")).write_text("{"),
    "format 4; upgrade": lambda path: rewrite(path, format=4, crc32=None),
    "no saved graph": shutil.rmtree,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named(path, cause):
    DAMAGE[cause](path)
    with pytest.raises(pregel.GraphError, match=f"{path.name}.*{cause}|{cause}.*{path.name}"):
        pregel.open_graph(path).num_edges  # noqa: B018


def test_a_forged_block_does_not_reach_machine_code(tmp_path, monkeypatch):
    def forged(block):
        return chunks_of(dataclasses.replace(block, routes=block.routes - 9))

    chunks_of = saved.chunks_of
    monkeypatch.setattr(saved, "chunks_of", forged)
    pregel.Graph([(1, 2)]).save(tmp_path)
    with pytest.raises(pregel.GraphError, match="routes points outside"):
        pregel.open_graph(tmp_path).num_edges  # noqa: B018


def test_chunks_may_lie_in_any_files(path):
    folder = str(parts(path)[0].parent)
    chunks = list(LocalFiles().read_chunks(folder))[::-1]
    for part in range(2):
        LocalFiles().write_chunks(folder, part, chunks[part::2])
    assert_same(pregel.open_graph(path), NETWORK)


def test_every_command_reads_what_convert_has_saved(tmp_path, monkeypatch):
    def command(line, status=0):
        done = CliRunner().invoke(main, line.split())
        assert done.exit_code == status, done.output
        return done.output

    monkeypatch.chdir(tmp_path)
    Path("roads.csv").write_text("from;to;km\na;b;5\nb;c;6\na;c;90\na;c;90\n")
    Path("own.py").write_text(
        "import pregel_dataflow as p\nclass A(p.Program[int, int]):\n def compute(s, v, m): v.vote_to_halt()"
    )
    assert "3 vertices, 4 directed edges" in command("convert roads.csv --edge-value km --partitions 2 -o roads")
    assert "--overwrite" in command("convert roads.csv -o roads", 1)
    assert "3 at 'a'" in command("info roads")
    assert "compiles" in command("check own.py roads")
    assert "agree" in command("compare connected-components roads --runners local,local-interpreted")
    command("run shortest-paths roads --undirected --source c --partitions 3 --no-compile -o out.csv")
    assert Path("out.csv").read_text().split() == ["id,value", '"a",11', '"b",6', '"c",0']
    assert "cannot be chosen" in command("info roads --edge-value km", 1)
    assert "1 block" in command("convert roads -o roads --partitions 1 --overwrite")
