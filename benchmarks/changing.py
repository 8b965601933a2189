"""What following a changing graph costs beside starting afresh, and flows and routes."""

import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csgraph, csr_array

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, load, session
from benchmarks.timing import race, report
from pregel_dataflow import algorithms


class Batches:
    """Each batch removes a share of the edges, and adds as many that `rewired` makes from other edges."""

    def __init__(self, data, share, rewired):
        self._edges, self._draw = pq.read_table(data.path, columns=["src", "dst"]), np.random.default_rng(0)
        self._count, self._rewired, self._folder = round(share * data.size), rewired, tempfile.TemporaryDirectory()

    def tables(self):
        old, *others = (self._edges.take(self._draw.integers(len(self._edges), size=self._count)) for _ in range(3))
        return {"remove_edges": old, "add_edges": self._rewired(*others)}

    def frames(self, spark):
        folder = tempfile.mkdtemp(dir=self._folder.name)
        for name, table in (tables := self.tables()).items():
            pq.write_table(table, f"{folder}/{name}.parquet")
        return {name: spark.read.parquet(f"{folder}/{name}.parquet") for name in tables}


def crossed(one, other):
    return pa.table({"src": one["src"], "dst": other["dst"]})


def updates(scale, repeats):
    """A chain of updates on Spark. A round is the mean of four, since every fourth also cuts the lineage."""
    spark, data = session(), graphs.rmat(scale)
    batches, graph = Batches(data, 0.01, crossed), load(spark, data.path, partitions=CORES)
    waiting = [batches.frames(spark) for _ in range(4 * (1 + repeats))]

    def update():
        nonlocal graph
        for _ in range(4):
            graph = graph.update(**waiting.pop())
            assert graph.changes.added_edges == round(data.size / 100)

    sides = {"update": update, "load": lambda: load(spark, data.path, partitions=CORES)}
    seconds = race(sides, 1 + repeats, lambda _, loaded: loaded and loaded.close())
    report("Update by 1% each way", "our load", [x / 4 for x in seconds["update"][1:]], seconds["load"][1:])


def small_clusters(edges):
    """Clusters of up to eight records, with ten links each."""

    def make():
        draw = np.random.default_rng(0)
        firsts, ids = np.arange(edges) // 10 * 8, draw.permutation(edges // 10 * 8 + 8)
        return pa.table({end: ids[firsts + draw.integers(8, size=edges)] for end in ("src", "dst")})

    return graphs.with_text_ids(graphs.Dataset(f"clusters-{edges}", make))


def entities(scale, repeats):
    """An update and `track_components` on Spark. Each new link joins a record to one that is new."""

    def to_new_records(one, _):
        return pa.table({"src": one["src"], "dst": pc.binary_join_element_wise(one["dst"], "new", "-")})

    spark, data = session("6g"), small_clusters(16 << scale)
    batches, graph = Batches(data, 0.01, to_new_records), load(spark, data.path, partitions=CORES)
    waiting, result = [batches.frames(spark) for _ in range(repeats)], algorithms.track_components(graph)

    def follow():
        nonlocal graph, result
        graph = graph.update(**waiting.pop())
        result = algorithms.track_components(graph, result)

    def afresh():
        algorithms.track_components(whole := load(spark, data.path, partitions=CORES))
        return whole

    seconds = race({"follow": follow, "afresh": afresh}, repeats, lambda _, whole: whole and whole.close())
    share = result.aggregated["searched"] / graph.num_vertices
    report(f"Update and track, searching {share:.0%} of the vertices", "our load and full run", *seconds.values())
    both = result.select("entity").join(algorithms.connected_components(graph).rename("root")).to_arrow()
    counts = {len(both.group_by(keys).aggregate([])) for keys in (["value"], ["root"], ["value", "root"])}
    assert len(counts) == 1


def communities(scale, repeats):
    """Leiden on the planted graph, locally, after 0.1% of its edges have changed."""
    data = graphs.planted(8_400_000 >> (20 - scale))
    graph = pregel.Graph(pq.read_table(data.path), edge_value=[], directed=False)
    before = algorithms.leiden(graph)
    graph, found = graph.update(**Batches(data, 0.0005, crossed).tables()), {}
    algorithms.leiden(graph, previous=before)
    sides = {"warm": lambda: algorithms.leiden(graph, previous=before), "fresh": lambda: algorithms.leiden(graph)}
    seconds = race(sides, repeats, found.__setitem__)
    kept = pc.mean(pc.equal(*(x.to_arrow()["value"] for x in (before, found["warm"])))).as_py()
    ours, fresh = (algorithms.modularity(graph, x) for x in found.values())
    report(f"Leiden keeping {kept:.1%} of labels, at {ours / fresh:.2%} of the modularity", "afresh", *seconds.values())


def flows(scale, repeats):
    """Locally, between the road's far corners and between R-MAT's two largest hubs. All sides have loaded the graph."""
    from ortools.graph.python.max_flow import SimpleMaxFlow

    side = round(560 * 2 ** ((scale - 20) / 2))
    for name, data in (("road", graphs.road(side)), ("R-MAT", graphs.rmat(scale - 2, weighted=True))):
        ids, src, dst, weights = data.edges
        capacities, hubs = np.ceil(weights * 100 / weights.max()).astype(np.int32), np.argsort(-np.bincount(src))
        source, target = (0, len(ids) - 1) if name == "road" else map(int, hubs[:2])
        graph, totals = pregel.Graph(pa.table({"src": src, "dst": dst, "weight": capacities})), set()
        matrix, solver = csr_array((capacities, (src, dst)), (len(ids), len(ids))), SimpleMaxFlow()
        solver.add_arcs_with_capacity(src, dst, capacities)
        sides = {
            "ours": lambda g=graph, s=source, t=target: algorithms.maximum_flow(g, s, t).aggregated["flow"],
            "SciPy": lambda m=matrix, s=source, t=target: csgraph.maximum_flow(m, s, t).flow_value,
            "OR-Tools": lambda x=solver, s=source, t=target: (x.solve(s, t), x.optimal_flow())[1],
        }
        seconds = race(sides, 1 + repeats, lambda _, total, totals=totals: totals.add(int(total)))
        assert len(totals) == 1 and min(totals) > 0
        fastest = min(("SciPy", "OR-Tools"), key=lambda peer: sum(seconds[peer]))
        report(f"Maximum flow, {name}, {data.size:,} edges", fastest, seconds["ours"][1:], seconds[fastest][1:])


def routes(scale, repeats):
    """A route of five hops on the road, locally."""
    data = graphs.road(round(1000 * 2 ** ((scale - 20) / 2)))
    graph, found = pregel.Graph(pq.read_table(data.path)), {}
    sides = {
        "route": lambda: algorithms.shortest_paths(graph, 0, target=5),
        "all": lambda: algorithms.shortest_paths(graph, 0),
    }
    seconds = race(sides, 1 + repeats, found.__setitem__)
    data.distance_check(0)(found["all"].to_arrow())
    assert found["route"].to_dict()[5] == found["all"].to_dict()[5]
    report("A route of five hops", "our full search", *(x[1:] for x in seconds.values()))
