"""A small bank, and what must hold for it on every runner. The expected values are worked out by hand."""

import datetime

import pyarrow as pa
import pytest

import pregel_dataflow as pregel

START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
CUSTOMERS = {"id": ["ann", "bob", "cy"], "name": ["Ann", "Bob", None], "risk": ["high", "low", "high"]}
ACCOUNTS = {"id": [1, 2, 3, 4], "frozen": [False, False, True, None]}
OWNS = {"src": ["ann", "bob", "cy", "ann"], "dst": [1, 2, 3, 4]}
PAYS = {
    "src": [1, 2, 1, 2, 3, 4],
    "dst": [2, 1, 2, 3, 1, 5],
    "amount": [9500.0, 9400.0, 20.0, 300.0, None, 7.0],
    "at": [START + datetime.timedelta(hours=n) for n in (1, 2, 3, 4, 5, 0)],
    "reference": ["r1", "r2", "r3", "r4", "r5", "r6"],
}
"""Only a payment names the account 5."""


def bank(table=lambda rows: rows, **layout):
    customers, accounts, owns, pays = (table(pa.table(x)) for x in (CUSTOMERS, ACCOUNTS, OWNS, PAYS))
    edges = {"OWNS": (owns, "Customer", "Account"), "PAYS": (pays, "Account", "Account")}
    return pregel.PropertyGraph({"Customer": customers, "Account": accounts}, edges, **layout)


def rows(table):
    return sorted((tuple(row.values()) for row in table.to_arrow().to_pylist()), key=str)


def assert_whole(graph):
    assert graph.labels == {"Customer": ["name", "risk"], "Account": ["frozen"]}
    assert graph.types == {"OWNS": [], "PAYS": ["amount", "at", "reference"]}
    assert (graph.num_vertices, graph.num_edges) == (8, 10)
    assert rows(graph.vertices("Customer")) == list(zip(*CUSTOMERS.values(), strict=True))
    assert rows(graph.vertices("Account")) == [*zip(*ACCOUNTS.values(), strict=True), (5, None)]
    assert rows(graph.edges("PAYS")) == sorted(zip(*PAYS.values(), strict=True), key=str)
    assert rows(graph.match("(c)-[:OWNS]->(a)").select("c.id", "a.id")) == sorted(zip(*OWNS.values(), strict=True))


def assert_round_trips(graph, **options):
    found = graph.match(
        "(c:Customer)-[:OWNS]->(a)-[p:PAYS]->(b)-[q:PAYS]->(a)",
        where=lambda c, p, q: c.risk == "high" and p.amount is not None and p.amount > 9000 and p.at < q.at,
        **options,
    )
    assert found.count() == 1
    assert found.count_by("c").to_dict() == {"ann": 1}
    table = found.select("c.name", "p.amount", "q.reference").to_arrow()
    assert table.to_pylist() == [{"c_name": "Ann", "p_amount": 9500.0, "q_reference": "r2"}]


def assert_paths_in_order_of_time(graph, **options):
    in_order = {"p": lambda last, next: last.at < next.at}
    found = graph.match("(a)-[p:PAYS*2..4]->(a)", along=in_order, **options).select("a.id", "p.reference")
    loops = [["r1", "r2"], ["r1", "r4", "r5"], ["r3", "r4", "r5"]]
    assert rows(found) == [*((1, loop) for loop in loops), (2, ["r2", "r3"])]


def assert_results_come_back(graph):
    with graph.project("PAYS", edge_value=[]) as payments:
        assert (payments.num_vertices, payments.num_edges) == (5, 6)
        groups = pregel.algorithms.connected_components(payments, compile=False).rename("group")
        with graph.with_properties("Account", groups) as marked:
            found = marked.match("(a)<-[:OWNS]-(c)-[:OWNS]->(b)", lambda a, b: a.group < b.group)
            assert rows(found.select("c.id", "a.group", "b.group")) == [("ann", 1, 4)]
            assert rows(marked.vertices("Account"))[2] == (3, True, 1)
    with graph.project("OWNS") as owned:
        hops = pregel.algorithms.bfs(owned, ("Customer", "ann"), compile=False).rename("hops")
        with graph.with_properties("Account", hops) as marked:
            assert marked.match("(a:Account)", lambda a: a.hops == 1).count_by("a").to_dict() == {1: 1, 4: 1}


def assert_a_failing_condition_is_named(graph, **options):
    with pytest.raises(pregel.ProgramError, match=r"(?s)a condition failed: TypeError.*A missing property is None"):
        graph.match("()-[p:PAYS]->()", lambda p: p.amount > 100, **options).count()
