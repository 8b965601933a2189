"""A real Neo4j imports what we write, answers queries about it, and exports what we read."""

import datetime
import decimal
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import bank
import networkx as nx
import pandas as pd
import pytest
from processes import free_ports

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

pytestmark = pytest.mark.platforms

BUILD = Path(__file__).parents[2] / "build"
JARS = BUILD / "neo4j" / "dependency"
NAMES = ['Ann "the, boss"', "two\nlines", " padded ", "=1+1", "007", 'back\\slash\\"', "Zoë;東京", "cr\r\nlf"]
KINDS = ["Person", "Person", "Person;Admin", "Person", "Person", "Film", "Film", "Film"]
ROWS = [(0, 1, 0.5, "KNOWS"), (1, 2, 2.0, "KNOWS"), (2, 0, 1e-7, "KNOWS"), (2, 0, 4.0, "KNOWS"), (3, 3, 1.0, "KNOWS")]
ROWS += [(0, 5, 3.0, "SAW"), (4, 6, 5.0, "SAW")]
EDGES = sorted((NAMES[a], NAMES[b], (weight, kind)) for a, b, weight, kind in ROWS)
MORE = {
    "count": [2**62, *range(7)],
    "odd": [math.inf, -math.inf, *[0.25] * 6],
    "fine": [True, False] * 4,
    "day": [datetime.date(2024, 1, 31)] * 8,
    "at": [datetime.datetime(2024, 1, 31, 9, 30, 0, 5)] * 8,
    "zoned": [datetime.datetime(2024, 1, 31, 9, 30, tzinfo=datetime.UTC)] * 8,
    "numbers": [[1.5, -2.0], [], *[None] * 6],
    "words": [['a,"b"', "c\nd"]] * 8,
    "awkward": [["a;b"]] * 8,
    "money": [decimal.Decimal("9.50")] * 8,
    "note": ["", None, *NAMES[2:]],
}


class Database:
    def __init__(self, home, files):
        self.home, self.port = home, free_ports(1)[0]
        settings = {
            "dbms.security.auth_enabled": "false",
            "dbms.security.procedures.unrestricted": "apoc.*",
            "dbms.usage_report.enabled": "false",
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": f"127.0.0.1:{self.port}",
            "server.directories.import": "import",
            "server.memory.pagecache.size": "32m",
        }
        for name in ("conf", "import", "plugins"):
            (home / name).mkdir(parents=True)
        (home / "conf" / "neo4j.conf").write_text("".join(f"{name}={x}\n" for name, x in settings.items()))
        (home / "conf" / "apoc.conf").write_text("apoc.export.file.enabled=true\n")
        (home / "plugins" / "apoc.jar").symlink_to(next(JARS.glob("apoc-core*")))
        java = ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"]
        environment = os.environ | {"NEO4J_HOME": str(home), "NEO4J_CONF": str(home / "conf")}
        options = [f"--{kind}={file}" for kind in ("nodes", "relationships") for file in files.glob(f"{kind}*.csv")]
        command = [*java, "org.neo4j.cli.AdminTool", "database", "import", "full", *options, "--multiline-fields=true"]
        done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        source = Path(__file__).with_name("Neo4j.java")
        self.process = subprocess.Popen(
            [*java, source, home], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, encoding="utf-8"
        )

    def __call__(self, query):
        print(query, file=self.process.stdin, flush=True)
        return json.loads(next(line for line in self.process.stdout if line.startswith("ROWS "))[5:])


@pytest.fixture(scope="module")
def neo4j(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neo4j")
    edges = pd.DataFrame([(a, b, *value) for a, b, value in EDGES], columns=["src", "dst", "weight", "type"])
    graph = pregel.Graph(edges, NAMES, edge_value=["weight", "type"])
    ranks = algorithms.pagerank(graph, tolerance=1e-12).rename("rank")
    graph.write(folder / "files", ranks, pd.DataFrame({"id": NAMES, "labels": KINDS, **MORE}), format="neo4j")
    database = Database(folder / "home", folder / "files")
    yield database
    database.process.communicate(timeout=60)


def test_text_and_results_arrive(neo4j):
    network = nx.MultiDiGraph([edge[:2] for edge in EDGES])
    network.add_nodes_from(NAMES)
    rows = neo4j("MATCH (n) RETURN n.id AS id, n.rank AS rank, labels(n) AS labels, n.note AS note")
    assert {row["id"]: row["rank"] for row in rows} == pytest.approx(nx.pagerank(network, tol=1e-12, max_iter=999))
    assert {row["id"]: (set(row["labels"]), row["note"]) for row in rows} == {
        name: (set(kind.split(";")), note) for name, kind, note in zip(NAMES, KINDS, MORE["note"], strict=True)
    }
    rows = neo4j("MATCH (a)-[r]->(b) RETURN a.id AS a, b.id AS b, r.weight AS weight, type(r) AS type")
    assert sorted((row["a"], row["b"], (row["weight"], row["type"])) for row in rows) == EDGES


@pytest.mark.parametrize(
    "condition",
    [
        f"n.count = {2**62} AND n.count IS :: INTEGER",
        "n.odd = Infinity AND n.fine = true AND toFloat(n.money) = 9.5",
        "n.odd = -Infinity AND n.fine = false",
        "n.numbers = [1.5, -2.0] AND n.day = date('2024-01-31') AND n.at = localdatetime('2024-01-31T09:30:00.000005')",
        "n.count = 0 AND n.numbers IS NULL AND n.zoned = datetime('2024-01-31T09:30:00Z')",
        """n:Admin AND n.words = ['a,"b"', 'c\\nd'] AND n.awkward = '["a;b"]'""",
    ],
)
def test_properties_have_their_types(neo4j, condition):
    assert neo4j(f"MATCH (n) WHERE {condition} RETURN count(*) AS n") == [{"n": 1}]


@pytest.mark.parametrize("options", ["", "delim: ';'", "bulkImport: true", "bulkImport: true, separateHeader: true"])
def test_the_same_graph_comes_back_from_apoc(neo4j, options, tmp_path):
    neo4j(f"CALL apoc.export.csv.all('all.csv', {{{options}}}) YIELD nodes RETURN nodes")
    for file in (neo4j.home / "import").iterdir():
        file.rename(tmp_path / file.name)
    graph = pregel.read_graph(tmp_path, id="id", edge_value=["weight", "type"], vertex_value="count")
    assert sorted(graph.edges.to_list()) == EDGES
    assert graph.vertices.to_dict() == dict(zip(NAMES, MORE["count"], strict=True))
    people = pregel.read_graph(tmp_path, id="id", node_labels="Person")
    assert (set(people.vertices.to_dict()), people.num_edges) == (set(NAMES[:5]), 5)


def test_a_property_graph_keeps_its_labels_and_types_there_and_back(tmp_path):
    bank.bank().write(tmp_path / "files")
    neo4j = Database(tmp_path / "home", tmp_path / "files")
    try:
        pattern = "(c:Customer)-[:OWNS]->(a:Account)-[p:PAYS]->()-[q:PAYS]->(a) WHERE p.amount > 9000 AND p.at < q.at"
        found = neo4j(f"MATCH {pattern} AND c.risk = 'high' RETURN c.id AS c, a.id AS a, q.reference AS q")
        assert found == [{"c": "ann", "a": 1, "q": "r2"}]
        neo4j("CALL apoc.export.csv.all('all.csv', {}) YIELD nodes RETURN nodes")
    finally:
        neo4j.process.communicate(timeout=60)
    again = pregel.read_property_graph(tmp_path / "home" / "import" / "all.csv")
    found = again.match("(c:Customer)-[:OWNS]->(:Account)-[p:PAYS]->()", lambda p: p.amount == 300)
    assert found.select("c.name", "p.reference").to_list() == [("Bob", "r4")]
    assert (again.num_vertices, again.num_edges) == (8, 10)


CONNECTOR = """
import json, sys
from pyspark.sql import SparkSession
import pregel_dataflow as pregel

spark = SparkSession.builder.master("local[2]").config("spark.jars", sys.argv[2])
spark = spark.config("spark.ui.enabled", "false").config("spark.sql.shuffle.partitions", 2).getOrCreate()

def load(**options):
    reader = spark.read.format("org.neo4j.spark.DataSource").option("url", sys.argv[1])
    return reader.option("authentication.type", "none").options(**options).load()

def between(kind, target):
    return load(relationship=kind, **{"relationship.source.labels": "Person", "relationship.target.labels": target})

relationships = [between("KNOWS", "Person"), between("SAW", "Film")]
nodes = [load(labels="Person"), load(labels="Film")]
whole = pregel.Graph.from_neo4j(relationships, nodes, id="id", edge_value=["weight", "type"])
saw = pregel.Graph.from_neo4j(relationships, relationship_types="SAW")
people = pregel.Graph.from_neo4j(relationships, node_labels="Person")
print(json.dumps([sorted(whole.edges.to_list()), whole.num_vertices, saw.num_edges, people.num_edges]))
"""


def test_the_same_graph_comes_back_through_the_connector(neo4j):
    neo4j("RETURN 1")
    jar = next((BUILD / "jars" / "neo4j-connector").glob("*.jar"))
    command = [sys.executable, "-c", CONNECTOR, f"bolt://127.0.0.1:{neo4j.port}", jar]
    done = subprocess.run(command, capture_output=True, text=True, cwd=neo4j.home)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout.splitlines()[-1]) == [json.loads(json.dumps(EDGES)), len(NAMES), 2, 5]
