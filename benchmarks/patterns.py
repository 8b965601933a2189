"""Patterns against graph databases, GraphFrames' motifs and Spark SQL. Both sides have loaded the graph."""

import datetime
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, GraphFrames, quiet, session, table_of
from benchmarks.timing import race, report, timed

TRIANGLE, SQUARE = "(a)-[]->(b); (b)-[]->(c); (a)-[]->(c)", "(a)-[]->(b); (b)-[]->(c); (c)-[]->(d); (d)-[]->(a)"
TWO_DAYS = datetime.timedelta(hours=48)


def _race(work, contenders, repeats, after=lambda: None):
    """All must give one answer. The first round, in which ours is compiled, has a row of its own."""
    answers = set()

    def check(_, answer):
        if not isinstance(answer, int):
            answer = tuple(sorted(map(str, zip(*(column.to_pylist() for column in answer.columns), strict=True))))
        answers.add(answer)
        assert len(answers) == 1
        after()

    seconds = race(contenders, 1 + repeats, check)
    (answer,), ours = answers, seconds.pop("ours")
    work += f": {answer if isinstance(answer, int) else len(answer):,}"
    for peer, theirs in seconds.items():
        report(f"{work}, first run", peer, ours[:1], theirs[:1])
        report(work, peer, ours[1:], theirs[1:])


def databases(scale, repeats):
    """Triangles and two-hop paths in this process, against Ladybug and DuckDB. Each edge leads to its larger id."""
    import duckdb
    import ladybug

    table = pq.read_table(graphs.rmat_made_simple(scale - 2).path)
    edges = pa.table({"src": pc.min_element_wise(*table.columns[:2]), "dst": pc.max_element_wise(*table.columns[:2])})
    graph, duck = pregel.Graph(edges), duckdb.connect(config={"threads": CORES})
    graph.match("(a)").explain()
    duck.execute("set enable_progress_bar = false; create table e as select * from edges")
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(edges, f"{folder}/e.parquet")
        pq.write_table(graph.vertices.to_arrow(), f"{folder}/v.parquet")
        lady = ladybug.Connection(ladybug.Database(f"{folder}/database", max_num_threads=CORES))
        lady.execute("create node table V(id int64, primary key(id)); create rel table E(from V to V)")
        lady.execute(f"copy V from '{folder}/v.parquet'; copy E from '{folder}/e.parquet'")

        def contenders(pattern):
            theirs = f"match {pattern.replace('-->', '-[:E]->')} return count(*)"
            return {"ours": lambda: graph.match(pattern).count(), "Ladybug": lambda: lady.execute(theirs).get_next()[0]}

        _race("Two-hop paths", contenders("(a)-->(b)-->(c)"), repeats)
        joins = "select count(*) from e x, e y, e z where x.dst = y.src and z.src = x.src and z.dst = y.dst"
        by_joins = {"DuckDB": lambda: duck.execute(joins).fetchone()[0]}
        _race("Triangles", contenders("(a)-->(b)-->(c), (a)-->(c)") | by_joins, repeats)


def motifs(scale, repeats):
    """Triangles on Spark, against GraphFrames' find."""
    spark, data = session(), graphs.planted(4 << scale)
    graph, peer = pregel.Graph(spark.read.parquet(data.path)), GraphFrames(spark, data.path)
    graph.match("(a)").explain()
    contenders = {"ours": partial(_count, graph, TRIANGLE), "GraphFrames find": partial(peer.count, TRIANGLE)}
    _race("Triangles on Spark", contenders, repeats, partial(quiet, spark))


def squares(scale, repeats):
    """4-cycles on Spark. GraphFrames is stopped after two minutes, so SciPy checks our count."""
    import scipy.sparse

    spark, data = session(), graphs.planted(4 << scale)
    graph, peer = pregel.Graph(spark.read.parquet(data.path)), GraphFrames(spark, data.path)
    graph.match("(a)").explain()
    src, dst = (column.to_numpy() for column in pq.read_table(data.path).columns[:2])
    matrix = scipy.sparse.csr_array(
        (np.ones(len(src), np.int32), (src, dst)), shape=[max(src.max(), dst.max()) + 1] * 2
    )
    two_hops = matrix @ matrix
    seconds, counts = zip(*(timed(partial(_count, graph, SQUARE)) for _ in range(1 + repeats)), strict=True)
    assert set(counts) == {two_hops.multiply(two_hops.T).sum()}
    with ThreadPoolExecutor(1) as pool:
        theirs, (done, _) = timed(lambda: wait([pool.submit(peer.count, SQUARE)], timeout=120))
        spark.sparkContext.cancelAllJobs()
    work, name = f"4-cycles on Spark: {counts[0]:,}", "GraphFrames find" + ", stopped" * (not done)
    report(f"{work}, first run", name, seconds[:1], [theirs])
    report(work, name, seconds[1:], [theirs] * repeats)


def _count(graph, pattern):
    return graph.match(pattern).count()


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
    """Three rules on 10 million payments, against Spark SQL on cached and analyzed tables. Both collect the rows."""
    spark, payments, tables = session(**{"spark.sql.cbo.enabled": "true"}), 10_000_000 >> 20 - scale, {}
    for name, table in bank_tables(payments).items():
        tables[name] = spark.read.parquet(graphs.Dataset(f"bank-{payments}-{name}", partial(pa.table, table)).path)
        tables[name].createTempView(name)
        spark.sql(f"cache table {name}")
        spark.sql(f"analyze table {name} compute statistics for all columns")
    bank = bank_of(tables)
    bank.match("(a)").explain()
    for work, (rule, sql) in RULES.items():
        contenders = {"ours": partial(_collected, rule, bank), "Spark SQL": partial(_collected, spark.sql, sql)}
        _race(work, contenders, repeats, partial(quiet, spark))


def _collected(function, argument):
    return table_of(function(argument))
