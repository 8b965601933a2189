"""Races against GraphX and GraphFrames on a loaded graph, within one Spark session."""

import tempfile

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES, GraphFrames, GraphX, cached, connected, load, quiet, session, table_of, uncache
from benchmarks.programs import PageRank, ShortestPaths
from benchmarks.timing import compared, race


def warm_race(spark, contenders, repeats, check):
    """Returns each contender's seconds, after a round that warms all up. Reading the result is on the clock."""
    loaded = cached(spark)

    def after(name, table):
        check(table)
        ours = {id for id, rdd in spark.sparkContext._jsc.getPersistentRDDs().items() if "pregel" in str(rdd.name())}
        uncache(spark, keep=loaded | ours)
        quiet(spark)

    seconds = race({name: lambda run=run: table_of(run()) for name, run in contenders.items()}, 1 + repeats, after)
    return {name: times[1:] for name, times in seconds.items()}


def run(program, graph, **options):
    result = pregel.run(program, graph, compile=True, **options)
    assert len(result.stats.graph.edges_per_block) >= 2
    assert not result.stats.fallback, result.stats.fallback
    return result


def pagerank(scale, repeats):
    """PageRank with and without direct exchange, on classic Spark and through Connect."""
    spark, data, folder = session(), graphs.rmat(scale), tempfile.TemporaryDirectory()
    ours, peer = load(spark, data.path, partitions=CORES), GraphX(spark, data.path)
    with connected(spark) as client:
        count, places = CORES if scale < 18 else None, (None, folder.name, "default")
        remote, mounted, stored = (load(client, data.path, "dataframe", place, partitions=count) for place in places)
    ways = {
        "PageRank as a vertex program": lambda: run(PageRank(), ours),
        "PageRank without direct exchange": lambda: run(PageRank(), ours, exchange="shuffle"),
        "PageRank through Spark Connect": lambda: run(PageRank(), remote),
        "PageRank through Connect without direct exchange, scratch in a mounted path": lambda: run(
            PageRank(), mounted, scratch=folder.name, exchange="shuffle"
        ),
        "PageRank through Connect without direct exchange, scratch in tables": lambda: run(
            PageRank(), stored, scratch="default", exchange="shuffle"
        ),
    }
    seconds = warm_race(spark, ways | {"GraphX": peer.pagerank}, repeats, data.check_ranks)
    for work in ways:
        yield compared("headline", work, "GraphX", seconds[work], seconds["GraphX"])
    for graph in (remote, mounted, stored):
        graph.close()
    client.client.close()


def graphx(scale, repeats):
    """Shortest paths, components and loading."""
    spark = session()
    data = graphs.rmat(scale, weighted=True)
    ours, peer = load(spark, data.path, partitions=CORES), GraphX(spark, data.path)
    sides = {"ours": lambda: run(ShortestPaths(data.hub), ours), "theirs": lambda: peer.shortest_paths(data.hub)}
    seconds = warm_race(spark, sides, repeats, data.distance_check(data.hub))
    yield compared("headline", "Shortest paths as a vertex program", "GraphX", *seconds.values())
    peer.close()
    ours.close()

    data = graphs.rmat(scale)
    ours, peer = load(spark, data.path, partitions=CORES), GraphX(spark, data.path)
    sides = {"ours": lambda: pregel.algorithms.connected_components(ours), "theirs": peer.components}
    seconds = warm_race(spark, sides, repeats, data.check_components)
    yield compared("headline", "Connected components, built in", "GraphX", *seconds.values())
    peer.close()
    ours.close()

    sides = {"ours": lambda: load(spark, data.path, partitions=CORES), "theirs": lambda: GraphX(spark, data.path)}
    seconds = race(sides, repeats, lambda _, graph: (graph.close(), quiet(spark)))
    yield compared("headline", "Loading Parquet", "GraphX", *seconds.values())


def graphframes(scale, repeats):
    """A vertex program against the same in GraphFrames' Pregel. That is slow, so the graph has a quarter the edges."""
    spark, data = session(), graphs.rmat(scale - 2)
    ours, peer = load(spark, data.path, partitions=CORES), GraphFrames(spark, data.path)
    sides = {"ours": lambda: run(PageRank(), ours), "theirs": peer.pregel_pagerank}
    seconds = warm_race(spark, sides, repeats, data.check_ranks)
    work = f"PageRank as a vertex program, {data.size / 1e6:.2g} million edges"
    yield compared("headline", work, "GraphFrames' Pregel", *seconds.values())


def long_paths(scale, repeats):
    """Shortest paths across a small grid, which take many supersteps of little work."""
    spark, side = session(**{"spark.graphx.pregel.checkpointInterval": "25"}), 5 * scale
    folder = tempfile.TemporaryDirectory()
    spark.sparkContext.setCheckpointDir(folder.name)  # GraphX needs checkpoints for so many supersteps
    data = graphs.grid(side)
    ours, peer = load(spark, data.path, partitions=CORES), GraphX(spark, data.path)
    sides = {
        "direct": lambda: run(ShortestPaths(0), ours),
        "shuffle": lambda: run(ShortestPaths(0), ours, exchange="shuffle"),
        "theirs": lambda: peer.shortest_paths(0),
    }
    direct, shuffle, theirs = warm_race(spark, sides, 1, data.distance_check(0)).values()
    work = f"Shortest paths across a grid of {side} x {side}"
    yield compared("losses", f"{work}, without direct exchange", "GraphX", shuffle, theirs)
    yield compared("choices", f"{work}, with direct exchange", "Without", direct, shuffle)
