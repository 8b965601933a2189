"""Races against GraphX and GraphFrames, within one Spark session."""

import tempfile
from contextlib import closing
from functools import partial

import pyarrow.compute as pc

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, GraphFrames, GraphX, cached, connected, load, quiet, session, table_of, uncache
from benchmarks.programs import Hops, PageRank, ShortestPaths
from benchmarks.timing import race, report, timed
from examples.label_spreading import LabelSpreading

_GRAPHFRAMES_COMPONENTS = ("graphx", "two_phase", "randomized_contraction")


def checked_race(spark, contenders, repeats, check):
    """Reading the result is on the clock."""
    loaded = cached(spark)

    def after(name, table):
        check(table)
        ours = {id for id, rdd in spark.sparkContext._jsc.getPersistentRDDs().items() if "pregel" in str(rdd.name())}
        uncache(spark, keep=loaded | ours)
        quiet(spark)

    return race({name: lambda run=run: table_of(run()) for name, run in contenders.items()}, repeats, after)


def against_graphx(spark, work, ours, theirs, repeats, check):
    """The first round warms both up."""
    seconds = checked_race(spark, {"ours": ours, "GraphX": theirs}, 1 + repeats, check)
    report(f"{work}, first run", "GraphX", seconds["ours"][:1], seconds["GraphX"][:1])
    report(f"{work}, warm", "GraphX", seconds["ours"][1:], seconds["GraphX"][1:])


def run(program, graph, **options):
    result = pregel.run(program, graph, compile=True, **options)
    assert len(result.stats.graph.edges_per_block) >= 2
    assert not result.stats.fallback, result.stats.fallback
    return result


def graphx(scale, repeats):
    """Load, components and shortest paths."""
    spark, data = session(), graphs.rmat(scale)
    loaders = {"ours": lambda: load(spark, data.path, partitions=CORES), "GraphX": lambda: GraphX(spark, data.path)}
    seconds = race(loaders, 1 + repeats, lambda _, graph: (graph.close(), quiet(spark)))
    report("Parquet to a ready graph, warm", "GraphX", *(times[1:] for times in seconds.values()))

    ours, peer = (loader() for loader in loaders.values())
    contenders = {
        "Components by label spreading": lambda: run(LabelSpreading(), ours),
        "Components, built in": lambda: pregel.algorithms.connected_components(ours),
        "GraphX": peer.components,
    }
    seconds = checked_race(spark, contenders, 1 + repeats, data.check_components)
    theirs = seconds.pop("GraphX")
    for work, times in seconds.items():
        report(f"{work}, first run", "GraphX", times[:1], theirs[:1])
        report(f"{work}, warm", "GraphX", times[1:], theirs[1:])
    peer.close()
    ours.close()

    data = graphs.rmat(scale, weighted=True)
    ours, peer = (loader() for loader in loaders.values())
    searches = lambda: run(ShortestPaths(data.hub), ours), lambda: peer.shortest_paths(data.hub)
    against_graphx(spark, "Weighted shortest paths", *searches, repeats, data.distance_check(data.hub))


def pagerank(scale, repeats):
    """By each exchange, on many blocks, and through Spark Connect."""
    spark, data = session(), graphs.rmat(scale)
    ours, many = (load(spark, data.path, partitions=count) for count in (CORES, 64))
    peer = GraphX(spark, data.path)
    with connected(spark) as client:
        count = CORES if scale < 18 else None
        remote, stored = (load(client, data.path, "dataframe", place, partitions=count) for place in (None, "default"))
    contenders = {
        "": lambda: run(PageRank(), ours),
        ", 64 blocks": lambda: run(PageRank(), many),
        ", by shuffle": lambda: run(PageRank(), ours, exchange="shuffle"),
        ", through Connect": lambda: run(PageRank(), remote),
        ", through Connect, in scratch tables": lambda: run(PageRank(), stored, scratch="default"),
        "GraphX": peer.pagerank,
    }
    seconds = checked_race(spark, contenders, 1 + repeats, data.check_ranks)
    theirs = seconds.pop("GraphX")
    report("PageRank, first run", "GraphX", seconds[""][:1], theirs[:1])
    for name, times in seconds.items():
        report(f"PageRank, warm{name}", "GraphX", times[1:], theirs[1:])
    report("PageRank, warm, 2 blocks", "our own on 64", seconds[""][1:], seconds[", 64 blocks"][1:])
    remote.close()
    stored.close()
    client.client.close()


def serverless(scale, repeats):
    """PageRank through Connect without direct exchange or local checkpoints, as on serverless compute."""
    spark, data, folder = session(), graphs.rmat(scale), tempfile.TemporaryDirectory()
    peer, places = GraphX(spark, data.path), {"a mounted path": folder.name, "tables": "default"}
    with connected(spark) as client:
        count = CORES if scale < 18 else None
        loaded = {place: load(client, data.path, "dataframe", place, partitions=count) for place in places.values()}
    contenders = {
        name: partial(run, PageRank(), loaded[place], scratch=place, exchange="shuffle")
        for name, place in places.items()
    }
    seconds = checked_race(spark, contenders | {"GraphX": peer.pagerank}, 1 + repeats, data.check_ranks)
    theirs = seconds.pop("GraphX")
    for name, times in seconds.items():
        report(f"PageRank, warm, through Connect, no direct exchange, in {name}", "GraphX", times[1:], theirs[1:])
    for graph in loaded.values():
        graph.close()
    client.client.close()


def shapes(scale, repeats):
    """Graphs that are not R-MAT."""
    spark = session()
    for name, data in {
        "road": graphs.road(1000 if scale >= 20 else 50),
        "planted communities": graphs.planted(8_400_000 >> (20 - scale)),
    }.items():
        ours, peer = load(spark, data.path, partitions=CORES), GraphX(spark, data.path)
        races = {"PageRank": (PageRank(), peer.pagerank, data.check_ranks)}
        if name != "road":  # `grid` has searches of many supersteps
            searching = partial(peer.shortest_paths, data.hub), data.distance_check(data.hub)
            races["Weighted shortest paths"] = ShortestPaths(data.hub), *searching
            races["Components by label spreading"] = LabelSpreading(), peer.components, data.check_components
        for work, (program, theirs, check) in races.items():
            seconds = checked_race(spark, {"ours": partial(run, program, ours), "peer": theirs}, 1 + repeats, check)
            report(f"{work}, {name}, {data.size:,} edges", "GraphX", *(times[1:] for times in seconds.values()))
        peer.close()
        ours.close()


def large(scale, repeats):
    """Ten times the edges, in one round. Each side has the session to itself, once a small graph has warmed it."""
    small, data = graphs.rmat(scale - 4), graphs.tenfold_rmat(scale)
    # Spark counts the arrays that GraphX's cached graphs share once for each. What it evicts would be sorted again.
    spark = session("18g", **{"spark.memory.fraction": "0.9"})

    def measure(loader, rank):
        with closing(loader(small.path)) as graph:
            rank(graph)
        loading, graph = timed(lambda: loader(data.path))
        with closing(graph):
            return loading, *timed(lambda: table_of(rank(graph)))

    *ours, our_ranks = measure(partial(load, spark), partial(pregel.run, PageRank(), compile=True))
    *theirs, their_ranks = measure(partial(GraphX, spark, storage="MEMORY_AND_DISK"), GraphX.pagerank)
    jvm = spark.sparkContext._gateway.proc
    spark.stop()
    jvm.communicate()  # ends it: SciPy needs the memory of that heap
    data.check_ranks(our_ranks)
    data.check_ranks(their_ranks)
    for work, a, b in zip(("Parquet to a ready graph", "PageRank, first run"), ours, theirs, strict=True):
        report(f"{work}, {data.size:,} edges", "GraphX", [a], [b])


def graphframes(scale, repeats):
    """Needs `make jars`. One round finds GraphFrames' fastest components."""
    spark, data = session(), graphs.rmat(scale)
    scratch = tempfile.TemporaryDirectory()
    spark.sparkContext.setCheckpointDir(scratch.name)  # one of its methods cannot use local checkpoints
    ours, peer = load(spark, data.path, partitions=CORES), GraphFrames(spark, data.path)
    run(PageRank(), ours)
    ranking = {"ours": lambda: run(PageRank(), ours), "peer": peer.pregel_pagerank}
    report("PageRank, warm", "GraphFrames Pregel", *checked_race(spark, ranking, repeats, data.check_ranks).values())

    def components(graph):
        return pregel.algorithms.connected_components(graph)

    trials = {name: lambda name=name: peer.components(name) for name in _GRAPHFRAMES_COMPONENTS}
    seconds = checked_race(spark, trials, 1, data.check_components)
    fastest = min(seconds, key=seconds.get)
    components(ours)
    seconds = checked_race(
        spark, {"ours": lambda: components(ours), "peer": trials[fastest]}, repeats, data.check_components
    )
    report("Components, warm", f"GraphFrames {fastest}", *seconds.values())
    peer.close()
    ours.close()

    def ours_from_text():
        with pregel.Graph(spark.read.parquet(text.path), partitions=CORES) as graph:
            return components(graph)

    def check_text(table):
        spark.catalog.clearCache()
        data.check_components(table.set_column(0, "id", pc.utf8_slice_codeunits(table["id"], 5).cast("int64")))

    text = graphs.with_text_ids(data)
    whole = {"ours": ours_from_text, "peer": lambda: GraphFrames(spark, text.path).components(fastest)}
    seconds = checked_race(spark, whole, repeats, check_text)
    report("Components on string ids, with loading", f"GraphFrames {fastest}", *seconds.values())


def checkpointing_session():
    """GraphX needs checkpoints for many supersteps. Their folder lasts as long as the second result is held."""
    spark = session(**{"spark.graphx.pregel.checkpointInterval": "25"})
    scratch = tempfile.TemporaryDirectory()
    spark.sparkContext.setCheckpointDir(scratch.name)
    return spark, scratch


def frontiers(scale, repeats):
    """Supersteps with one active vertex."""
    spark, _scratch = checkpointing_session()
    for name, size in (("R-MAT", scale), ("a tiny graph", 4)):
        data, start = graphs.with_tail(graphs.rmat(size), 24)
        ours, peer, check = (
            load(spark, data.path, partitions=CORES),
            GraphX(spark, data.path),
            data.distance_check(start),
        )
        each = {"ours": [], "peer": []}
        for _ in range(1 + repeats):
            result = run(ShortestPaths(start), ours)
            each["ours"].append(sum(step.seconds for step in result.stats.supersteps[4:24]) / 20)
            (short, _), (long, distances) = (timed(lambda: peer.shortest_paths(start, cap)) for cap in (4, 24))  # noqa: B023
            each["peer"].append((long - short) / 20)
            check(table_of(result))
            check(table_of(distances))
        report(f"A superstep with one active vertex, in {name}", "GraphX", each["ours"][1:], each["peer"][1:])
        peer.close()
        ours.close()


def grid(scale, repeats):
    """Shortest paths across a grid, in one round."""
    spark, _scratch = checkpointing_session()
    side = 500 if scale >= 20 else 50
    data = graphs.grid(side)
    halves = load(spark, data.path, partitions=2, partitioner=lambda id: id // (side * side // 2))
    hashed, peer = load(spark, data.path, partitions=2), GraphX(spark, data.path)
    searches = {
        "cut in halves": lambda: run(ShortestPaths(0), halves),
        "hashed": lambda: run(ShortestPaths(0), hashed),
        "GraphX": lambda: peer.shortest_paths(0),
    }
    run(ShortestPaths(0), halves)  # compiles
    seconds = checked_race(spark, searches, 1, data.distance_check(0))
    for name in ("cut in halves", "hashed"):
        report(f"Monotone shortest paths, {side} x {side} grid, {name}", "GraphX", seconds[name], seconds["GraphX"])


def bfs(scale, repeats):
    """Across a small grid."""
    spark, _scratch = checkpointing_session()
    side = 150 if scale >= 20 else 20
    data = graphs.grid(side)
    ours, peer = load(spark, data.path, partitions=2), GraphX(spark, data.path)
    searches = lambda: run(Hops(0), ours), lambda: peer.hops(0)
    against_graphx(spark, f"BFS, {side} x {side} grid, hashed", *searches, repeats, data.distance_check(0))
