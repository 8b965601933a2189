"""Patterns against GraphFrames' motifs and Spark SQL."""

import datetime
from functools import partial

import numpy as np
import pyarrow as pa

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import GraphFrames, quiet, session, table_of
from benchmarks.timing import compared, race, timed

TRIANGLE = "(a)-[]->(b); (b)-[]->(c); (a)-[]->(c)"
TWO_DAYS = datetime.timedelta(hours=48)


def _race(spark, contenders, rounds):
    """Returns the seconds of each contender. All must give one answer."""
    answers = set()

    def check(_, answer):
        if not isinstance(answer, int):
            answer = tuple(sorted(map(str, zip(*(column.to_pylist() for column in answer.columns), strict=True))))
        answers.add(answer)
        assert len(answers) == 1
        quiet(spark)

    return race(contenders, rounds, check).values()


def motifs(scale, repeats):
    """Counting triangles on the planted graph. The first round warms both sides up."""
    spark, data = session(), graphs.planted(4 << scale)
    graph, peer = pregel.Graph(spark.read.parquet(data.path)), GraphFrames(spark, data.path)
    contenders = {"ours": lambda: graph.match(TRIANGLE).count(), "theirs": lambda: peer.count(TRIANGLE)}
    ours, theirs = _race(spark, contenders, 1 + repeats)
    work = f"Counting triangles with `match`, {data.size / 1e6:.2g} million edges"
    yield compared("headline", work, "GraphFrames' `find`", ours[1:], theirs[1:])


def bank_tables(payments):
    """Each customer has an account and a device or two. A few devices are public, and a few accounts are shops'."""
    rng, count = np.random.default_rng(0), payments // 10
    customers, accounts = np.arange(count), rng.permutation(count) + 10**9
    users = np.r_[customers, rng.integers(count, size=count // 2)]
    devices = np.where(rng.random(len(users)) < 0.02, rng.integers(10, size=len(users)), users // 2 + 10)
    uses = np.unique(np.stack([users, devices], 1), axis=0)
    src = rng.integers(count, size=payments)
    kinds = rng.random(payments)
    dst = np.where(kinds < 0.05, rng.integers(count // 1000, size=payments), rng.integers(count, size=payments))
    dst = np.where(kinds > 0.99, src ^ 1, dst)  # two customers who share a device
    at = np.datetime64("2026-01-01", "us") + rng.integers(90 * 86400, size=payments).astype("timedelta64[s]")
    paid = {"src": accounts[src], "dst": accounts[dst], "amount": rng.lognormal(4, 1.5, payments).round(2)}
    return {
        "customers": pa.table({"id": customers}),
        "accounts": pa.table({"id": accounts, "watched": rng.random(count) < 0.001}),
        "owns": pa.table({"src": customers, "dst": accounts}),
        "uses": pa.table({"src": uses[:, 0], "dst": uses[:, 1]}),
        "pays": pa.table(paid | {"at": pa.array(at, pa.timestamp("us", "UTC")), "reference": np.arange(payments)}),
    }


def bank_of(tables):
    edges = {"OWNS": ("owns", "Customer", "Account"), "USES": ("uses", "Customer", "Device")}
    edges["PAYS"] = "pays", "Account", "Account"
    return pregel.PropertyGraph(
        {"Customer": tables["customers"], "Account": tables["accounts"], "Device": None},
        {type: (tables[name], source, target) for type, (name, source, target) in edges.items()},
    )


def shared_device(bank):
    return bank.match(
        "(c)-[:USES]->()<-[:USES]-(d), (c)-[:OWNS]->(a)-[:PAYS]->(b)-[:PAYS]->(a), (d)-[:OWNS]->(b)",
        where=lambda c, d: c.id < d.id,
    ).select("c.id", "d.id")


def fan_in_and_out(bank):
    return bank.match(
        "()-[p:PAYS]->(m)<-[q:PAYS]-(), ()<-[r:PAYS]-(m)-[s:PAYS]->()",
        where=lambda p, q, r, s: p.at < q.at <= p.at + TWO_DAYS and q.at < r.at < s.at <= p.at + TWO_DAYS,
    ).count_by("m")


def from_watch_list(bank):
    return bank.match(
        "(a)-[p:PAYS*1..4]->(b)", where=lambda a: a.watched, along={"p": lambda last, next: last.at < next.at}
    ).select("a.id", "b.id", "p.reference")


def _paths(length):
    hops = " ".join(f"join pays p{n} on p{n}.src = p{n - 1}.dst and p{n - 1}.at < p{n}.at" for n in range(1, length))
    references = ", ".join(f"p{n}.reference" for n in range(length))
    start = "from accounts a join pays p0 on p0.src = a.id"
    return f"select a.id, p{length - 1}.dst, array({references}) {start} {hops} where a.watched"


RULES = {
    "Customers who share a device and pay each other": (
        shared_device,
        """select x.src c, y.src d from pays p join pays q on q.src = p.dst and q.dst = p.src
        join owns x on x.dst = p.src join owns y on y.dst = p.dst
        join uses u on u.src = x.src join uses v on v.src = y.src and v.dst = u.dst where x.src < y.src""",
    ),
    "Two payments in and then two out, within 48 hours": (
        fan_in_and_out,
        """select p.dst, count(*) from pays p
        join pays q on q.dst = p.dst and p.at < q.at and q.at <= p.at + interval 48 hours
        join pays r on r.src = p.dst and q.at < r.at
        join pays s on s.src = p.dst and r.at < s.at and s.at <= p.at + interval 48 hours group by p.dst""",
    ),
    "Paths of 1 to 4 payments from a watch list, in order of time": (
        from_watch_list,
        " union all ".join(map(_paths, range(1, 5))),
    ),
}


def rules(scale, repeats):
    """Three rules on 10 million payments, against Spark SQL on cached and analyzed tables, in one warm round."""
    spark, payments = session(**{"spark.sql.cbo.enabled": "true"}), 10_000_000 >> 20 - scale
    tables = {
        name: spark.read.parquet(graphs.Dataset(f"bank-{payments}-{name}", partial(pa.table, table)).path)
        for name, table in bank_tables(payments).items()
    }

    def prepare_sql():
        for name, table in tables.items():
            table.createTempView(name)
            spark.sql(f"cache table {name}")
            spark.sql(f"analyze table {name} compute statistics for all columns")

    bank = bank_of(tables)
    our_load, their_load = timed(lambda: bank.match("(a)").explain())[0], timed(prepare_sql)[0]
    for work, (rule, sql) in RULES.items():
        contenders = {"ours": partial(_collected, rule, bank), "theirs": partial(_collected, spark.sql, sql)}
        ours, theirs = _race(spark, contenders, 2)
        yield compared("patterns", work, "Spark SQL", ours[1:], theirs[1:])
    yield compared("losses", "Preparing 10 million payments for patterns", "Spark SQL", [our_load], [their_load])


def _collected(function, argument):
    return table_of(function(argument))
