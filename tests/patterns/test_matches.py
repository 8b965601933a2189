import datetime
import decimal
import itertools
import math
import uuid

import bank
import brute_force
import numpy as np
import pyarrow as pa
import pytest
from bank import rows
from faulty_cluster import FaultyCluster, Killed
from seeds import seeds

import pregel_dataflow as pregel

GRAPH = bank.bank(partitions=2)


@pytest.mark.parametrize("seed", seeds(15))
def test_random_patterns(seed):
    brute_force.check(seed)


@pytest.mark.slow
def test_more_random_patterns():
    assert sum(brute_force.check(seed) for seed in range(100, 130)) > 500  # so the graphs do have matches


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(200, 1000, 20))
def test_many_random_patterns(seed):
    assert sum(brute_force.check(each) for each in range(seed, seed + 20)) > 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(1, 40))])
def test_random_patterns_in_machine_code(seed):
    brute_force.check(seed, questions=2, compile=True)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_bank(compile):
    bank.assert_round_trips(GRAPH, compile=compile)
    bank.assert_paths_in_order_of_time(GRAPH, compile=compile)
    bank.assert_a_failing_condition_is_named(GRAPH, compile=compile)


KNOWS = "(a:Person)-[:knows]-(b)-[:knows]-(c)-[:knows]-(a)"
TAGS = "(s:Tag)<-[:hasTag]-(:Post|Comment)<-[:replyOf]-(c:Comment)-[:hasTag]->(t:Tag)"
FRIENDS = "(s:Person)-[:knows]-(:Person)-[:knows]-(t:Person)-[:hasInterest]->(:Tag)"
LSQB = {
    "(:Country)<-[:isPartOf]-(:City)<-[:isLocatedIn]-(:Person)<-[:hasMember]-(:Forum)-[:containerOf]->(:Post)"
    "<-[:replyOf]-(:Comment)-[:hasTag]->(:Tag)-[:hasType]->(:TagClass)": 8,
    "(a:Person)-[:knows]-(b), (a)<-[:hasCreator]-(:Comment)-[:replyOf]->(:Post)-[:hasCreator]->(b)": 3,
    KNOWS + "".join(f", ({x})-[:isLocatedIn]->(:City)-[:isPartOf]->(n:Country)" for x in "abc"): 6,
    "(:Tag)<-[:hasTag]-(m:Post|Comment)-[:hasCreator]->(), (m)<-[:likes]-(), (m)<-[:replyOf]-()": 8,
    TAGS: 3,
    FRIENDS: 8,
    TAGS + ", !(c)-[:hasTag]->(s)": 2,
    FRIENDS + ", !(s)-[:knows]-(t)": 4,
}


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_the_counts_that_lsqb_has_published(data, compile):
    graph = pregel.read_property_graph(data / "lsqb" / "example")
    where = {pattern: (lambda s, t: s != t) if "(t:" in pattern else None for pattern in LSQB}
    assert {pattern: graph.match(pattern, where[pattern], compile=compile).count() for pattern in LSQB} == LSQB


JOINS = {
    "(a)-[x]->(b)-[y]->(c), (a)-[z]->(c)": "e x, e y, e z where x.dst = y.src and z.src = x.src and z.dst = y.dst",
    "(a)-[x]->(b)-[y]->(a), !(a)-->(a)": "e x, e y where x.dst = y.src and y.dst = x.src "
    "and x.src not in (select src from e where src = dst)",
    "(a)-[x]->()-[y]->()-->()-->(a)": "e x, e y, e z, e u where x.dst = y.src and y.dst = z.src and z.dst = u.src "
    "and u.dst = x.src",
    "()<-[x]-(a)-[y]->(), ()-->(a)": "e x, e y, e z where x.src = y.src and z.dst = x.src",
}


@pytest.mark.slow
@pytest.mark.parametrize("pattern", JOINS)
def test_a_larger_graph_with_hubs_against_duckdb(pattern):
    duckdb, draw = pytest.importorskip("duckdb"), np.random.default_rng(1)
    src, dst = (draw.random((2, 12_000)) ** 2.5 * 3000).astype(int)
    e = pa.table({"src": src, "dst": dst, "w": draw.integers(100, size=len(src))})
    found = pregel.Graph(e, edge_value="w", partitions=3).match(pattern, lambda x, y: x.w < y.w < x.w + 9, compile=True)
    expected = duckdb.sql(f"select x.src, count(*) from {JOINS[pattern]} and x.w < y.w and y.w < x.w + 9 group by 1")
    assert found.count_by("a").to_dict() == dict(expected.fetchall()) != {}


def star(leaves):
    """Each leaf pays the hub 0, and is paid by it."""
    others = np.arange(1, leaves + 1)
    return pregel.Graph(pa.table({"src": np.r_[others, others * 0], "dst": np.r_[others * 0, others]}), partitions=2)


def messages_of(found):
    return sum(step.messages_sent for step in found.stats.supersteps)


def test_a_count_is_multiplied_and_not_listed():
    found = star(1000).match("()-->(h)-->(), ()-->(h)-->()", compile=False)
    assert found.count() == 1000**4 + 1000
    assert messages_of(found) == 0


def test_a_count_past_64_bits_is_refused():
    with pytest.raises(pregel.PregelError, match="too many matches to count"):
        star(1000).match(", ".join(["(h)-->()"] * 7), compile=False).count()


@pytest.mark.parametrize("pattern", ["(a)-->(b)-->(c)-->(d)-->(a)", "(c)<--(b), (d)<--(c), (b)<--(a)<--(d)"])
def test_a_hub_does_not_make_a_selective_pattern_explode(pattern):
    found = star(2000).match(pattern, lambda a, c: a.id == 7 and c.id < 4, compile=False, message_budget=2**20)
    assert rows(found.select("b.id", "c.id", "d.id")) == [(0, 1, 0), (0, 2, 0), (0, 3, 0)]


def test_the_plan_does_not_depend_on_the_writing():
    parts, graph = ["(a)-->(b)", "(b)-->(c)", "(c)-->(d)"], star(300)
    plans = [graph.match(", ".join(x), lambda d: d.id == 7).explain("a", "d") for x in itertools.permutations(parts)]
    steps = {tuple(line.partition(". ")[2] for line in plan.splitlines()[4:]) for plan in plans}
    assert len(steps) == 1
    assert "(d) is any vertex where d.id == 7" in plans[0]


def test_a_condition_is_tested_before_the_others_are_bound():
    graph = pregel.Graph([(n, (n + step) % 200) for n in range(200) for step in (1, 2, 3)])
    found = graph.match("(a)-->(b)-->(c)-->(d)", lambda a, d: d.id > a.id + 8 and a.id == 5)
    assert rows(found.select("b.id", "c.id", "d.id")) == [(8, 11, 14)]
    assert messages_of(found) < 200


def is_large(payment, limit=9000):
    return payment.amount is not None and payment.amount > limit


def with_statements(p, b):
    if b.frozen:
        return False
    total = sum([p.amount or 0, 1])
    return total > 9001


@pytest.mark.parametrize(
    "where",
    [
        lambda p: is_large(p),
        lambda p, limit=9000: (p.amount or 0) > limit,
        with_statements,
        [lambda p: p.amount is not None, lambda p: p.amount > 9000],
        eval("lambda p, b: not b.frozen and p.amount is not None and 9000 < p.amount < math.inf", {"math": math}),
        lambda p: p.reference in {"r1", "r2"} and p.at - bank.START < datetime.timedelta(hours=3),
    ],
)
def test_conditions_as_people_write_them(where):
    assert rows(GRAPH.match("()-[p:PAYS]->(b)", where).select("p.reference")) == [("r1",), ("r2",)]


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_guard_on_other_variables_works_as_in_python(compile):
    found = GRAPH.match("(a)-[p]->(b)", lambda a, p: p.type == "OWNS" and a.risk.startswith("h"), compile=compile)
    assert found.count() == 3


def test_a_failing_condition_of_one_vertex_is_named():
    with pytest.raises(pregel.ProgramError, match=r"(?s)^a condition failed: AttributeError.*missing property is None"):
        GRAPH.match("(c:Customer)-->(a)", lambda c, a: a.id > 0 and c.name.startswith("A")).count()


def test_a_vertex_is_not_taken_for_its_id_or_for_one_object():
    watched = {1}
    with pytest.raises(pregel.ProgramError, match=r"a\.id in watched"):
        GRAPH.match("(a)-->(b)", lambda a: a not in watched).count()
    with pytest.raises(pregel.PatternError, match="with == or !="):
        GRAPH.match("(a)-->(b)-->(c)", lambda a, c: a is not c)


def test_a_condition_means_what_it_did_at_the_call():
    wanted = ["r1"]
    found = GRAPH.match("()-[p]->()", lambda p: p.reference in wanted)
    wanted.append("r2")
    assert found.count() == 1


def test_shortest_paths():
    found = GRAPH.match("(a)-[p:PAYS*]->(b)", lambda a, b: a.id == 1 and b.id == 3, shortest=True)
    assert rows(found.select("p.reference")) == [(["r1", "r4"],), (["r3", "r4"],)]
    one = GRAPH.match("(a)-[p:PAYS*]->(b)", lambda a, b: a.id == 1 and b.id == 3, shortest="any")
    assert rows(one.select("p.reference")) in ([(["r1", "r4"],)], [(["r3", "r4"],)])


def test_all_columns_are_the_default():
    found = GRAPH.match("(c)-[:OWNS]->(a)-[p:PAYS]->()", lambda p: p.reference == "r6")
    customer, account = {"c_id": "ann", "c_name": "Ann", "c_risk": "high"}, {"a_id": 4, "a_frozen": None}
    payment = {"p_src": 4, "p_dst": 5, "p_amount": 7.0, "p_at": bank.START, "p_reference": "r6"}
    assert found.select().to_arrow().to_pylist() == [customer | account | payment]


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: GRAPH.match("(a)-[p:PAYS]->()", lambda p: p.amont > 1), "no property 'amont'.*'amount'"),
        (lambda: GRAPH.match("(ab)", lambda abc: True), "no variable 'abc'.*'ab'"),
        (lambda: GRAPH.match("(c:Customer)").select("c.nam"), "no property 'nam'.*'name'"),
        (lambda: GRAPH.match("(a)", "a.id = 1"), "Python function"),
        (lambda: GRAPH.match("(a)", were=None), "no option 'were'.*'where'"),
        (lambda: GRAPH.match("(a)", distinct=True), "'edges', 'vertices' or None"),
        (lambda: GRAPH.match("()-[p]->()").count_by("p"), "is an edge"),
        (lambda: GRAPH.match("(a)-->(b)", lambda a, b: a < b).count(), "have no order"),
        (lambda: GRAPH.match("(a:Account)", lambda a: a == 1).count(), "Compare its id"),
        (lambda: GRAPH.match("(a)", runner="beam").count(), "not on beam"),
        (lambda: pregel.Graph([(1, 2)]).match("(a:Person)"), "a Graph has no labels"),
    ],
)
def test_mistakes_are_named(ask, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        ask()


@pytest.mark.filterwarnings("ignore")
def test_a_search_that_is_cut_short_gives_no_answer():
    with pytest.raises(pregel.PregelError, match="max_supersteps"):
        GRAPH.match("(a)-[*3]->(b)", max_supersteps=2).count()


def test_names_stay_text():
    name = "x`); import os #\n'\"{0}"
    quoted = f"`{name.replace('`', '``')}`"
    graph = pregel.PropertyGraph(
        {name: pa.table({"id": [1], name: [name]}), "B": None}, {name: (pa.table({"src": [1], "dst": [2]}), name, "B")}
    )
    found = graph.match(f"(a:{quoted})-[e:{quoted}]->({quoted})", lambda a: getattr(a, name) == name)
    assert rows(found.select(f"a.{name}", "a.label", "e.type", name)) == [(name, name, name, 2)]


IDS = {
    "uuid": [uuid.UUID(int=n) for n in (1, 2**100)],
    "decimal": [decimal.Decimal(n) for n in (-5, 10**25)],
    "bytes": [b"", b"\0\xff"],
    "extreme": [-(2**63), 2**63 - 1],
    "text": ["", "東京"],
}


@pytest.mark.filterwarnings("ignore:Match ran partly interpreted")
@pytest.mark.parametrize("compile", [False, pytest.param("auto", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("kind", IDS)
def test_any_type_of_id(kind, compile):
    first, second = IDS[kind]
    graph = pregel.PropertyGraph(edges={"E": ([(first, 1), (second, 1)], "A", "B")})
    found = graph.match("(a)-->()<--(b)", lambda a, b: a.id == first and a != b, compile=compile)
    assert found.select("a.id", "b.id").to_list() == [(first, second)]
    assert found.count_by("b").to_dict() == {second: 1}


def test_ids_of_several_columns():
    edges = pa.table({"a": [1, 1], "b": ["x", "y"], "c": [1, 1], "d": ["y", "z"]})
    found = pregel.Graph(edges, src=["a", "b"], dst=["c", "d"]).match("(a)-->()-->(c)", lambda a: a.id[1] == "x")
    assert found.select("a.id", "c.id").to_list() == [((1, "x"), (1, "z"))]


def test_rows_spill_within_a_memory_budget(tmp_path):
    found = star(300).match("(a)-->(b)-->(c)", lambda a, c: a.id < c.id, memory="1MB", compile=False)
    assert rows(found.select("a.id", "c.id")) == sorted(itertools.combinations(range(1, 301), 2), key=str)
    found.save_report(tmp_path / "report.html")
    assert "supersteps" in (tmp_path / "report.html").read_text()


RING = [(n, (n + step) % 12) for n in range(12) for step in (1, 2)]


def test_a_search_resumes_from_its_checkpoint(tmp_path):
    def interrupt(step):
        if step.superstep == 3:
            raise KeyboardInterrupt

    found = pregel.Graph(RING).match("(a)-[p*6]->(a)", checkpoint_dir=tmp_path, checkpoint_every=1)
    with pytest.raises(KeyboardInterrupt):
        found.select("p.dst", progress=interrupt)
    seen = []
    assert len(found.select("p.dst", resume=True, progress=seen.append).to_list()) == 12
    assert seen[0].superstep > 0


def test_another_condition_does_not_resume_from_that_checkpoint(tmp_path):
    def count(least):
        found = pregel.Graph(RING).match("(a)-[*6]->(a)", lambda a: a.id >= least)
        return found.count(checkpoint_dir=tmp_path, checkpoint_every=1, resume=True)

    assert count(0) == 12
    with pytest.raises(pregel.PregelError, match="checkpoint"):
        count(5)


def test_a_killed_task_changes_no_match():
    cluster = FaultyCluster()
    cluster.strike(Killed(), [2], block=1)
    found = cluster.graph(RING, partitions=2).match("(a)-[p*6]->(a)")
    assert sorted(found.select("a.id").to_list()) == [(n,) for n in range(12)]
    assert found.stats.recoveries
