"""What a GraphFrame does beyond its answers: its errors, what it caches, and their helpers on our class."""

import datetime
import gc
import random
from decimal import Decimal

import graphframes
import networkx as nx
import pytest
from calls import Example
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.storagelevel import StorageLevel

import pregel_dataflow as pregel
from pregel_dataflow.graphframes import GraphFrame, examples, pg
from pregel_dataflow.graphframes.graphframe import RandomWalkEmbeddings
from pregel_dataflow.graphframes.lib import Pregel


@pytest.fixture
def friends(spark):
    graph = examples.Graphs(spark).friends()
    yield graph
    graph.unpersist()


def column(frame, name):
    return dict(frame.select("id", name).collect())


def groups(frame, name):
    labels = column(frame, name)
    return {frozenset(id for id in labels if labels[id] == label) for label in labels.values()}


def cached(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def test_a_script_needs_one_changed_import(friends):
    assert isinstance(friends, graphframes.GraphFrame) and isinstance(friends, GraphFrame)
    assert repr(friends).startswith("GraphFrame(v:DataFrame[id: string, name: string, age: bigint], e:")
    close = friends.filterEdges("relationship = 'friend'")
    assert groups(close.connectedComponents(), "component") == set(map(frozenset, ["abde", "c", "f"]))
    mutual = friends.find("(a)-[]->(b); (b)-[]->(a)").filter("a.age < b.age")
    assert [tuple(row) for row in mutual.select("a.name", "b.name").collect()] == [("Charlie", "Bob")]
    close.unpersist()


@pytest.mark.parametrize(
    ("motif", "cause"),
    [
        ("(a)-[e]->(b); (b)-[e]->(c)", "already names"),
        ("(a)-[a]->(b)", "already names"),
        ("()-[]->()", "names no vertex"),
        ("(a)-[]->(b); !(b)-[e]->(a)", "without a name"),
        ("(a:Person)-[]->(b)", "no labels"),
        ("(a)-[*1..]->(b)", "both bounds"),
        ("(a)-[*1..100000]->(b)", "both bounds"),
        ("(a)-[*1..2]->(b); (b)-[]->(c)", "stand alone"),
        ("(a)-[e->(b)", r"\^"),
    ],
)
def test_a_wrong_motif_is_refused(friends, motif, cause):
    with pytest.raises(pregel.PatternError, match=cause):
        friends.find(motif)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: GraphFrame(g.vertices.drop("id"), g.edges), "Vertex column id missing"),
        (lambda g: GraphFrame(g.vertices, [("a", "b")]), "not a list"),
        (lambda g: GraphFrame(g.vertices, g.edges, scrach="x"), "scratch"),
        (lambda g: g.connectedComponents("fastest"), "must be one of"),
        (lambda g: g.labelPropagation(0), "maxIter"),
        (lambda g: g.pageRank(1.5, maxIter=1), "between 0 and 1"),
        (lambda g: g.pregel.run(), "needs withVertexColumn"),
        (lambda g: g.svdPlusPlus(), "ALS"),
        (lambda g: GraphFrame(g.vertices.withColumn("id", F.struct("id")), g.edges).k_core(), "Cast them"),
    ],
)
def test_a_wrong_call_is_refused(friends, call, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        call(friends)


def test_triangles_need_no_storage_level(spark):
    edges = spark.createDataFrame([(1, 2), (2, 3), (3, 1), (3, 4)], ["src", "dst"])
    graph = GraphFrame(spark.range(1, 5), edges)
    assert dict(graph.triangleCount().select("id", "count").collect()) == {1: 1, 2: 1, 3: 1, 4: 0}
    graph.unpersist()


def test_the_embeddings_name_an_alternative(friends):
    embeddings = RandomWalkEmbeddings(friends)
    embeddings.use_cached_random_walks("walks")
    with pytest.raises(pregel.PregelError, match="fast_rp"):
        embeddings.run()


@pytest.mark.slow
def test_a_chain_is_its_edges(friends):
    chain, edges = friends.find("(a)-[]->(b)<-[]-(c)"), friends.find("(a)-[]->(b); (c)-[]->(b)")
    assert sorted(chain.collect()) == sorted(edges.collect())
    assert chain.count() == 2**2 + 2**2 + 3  # the sum of the squares of the in-degrees


@pytest.mark.slow
def test_validate_finds_repeated_ids_and_dangling_edges(friends):
    friends.validate()
    with pytest.raises(ValueError, match="6 duplicate"):
        GraphFrame(friends.vertices.union(friends.vertices), friends.edges).validate()
    dangling = GraphFrame(friends.vertices.filter("id != 'b'"), friends.edges)
    dangling.validate(check_vertices=False)
    with pytest.raises(ValueError, match="1 ids that are not among"):
        dangling.validate()


@pytest.mark.slow
def test_the_graph_is_loaded_once_and_results_outlive_it(spark):
    reads = spark.sparkContext.accumulator(0)

    @F.udf("int")
    def counted(id):
        reads.add(1)
        return id

    before, (vertices, edges) = cached(spark), Example("int").frames(spark)
    graph = GraphFrame(vertices, edges.withColumn("src", counted("src"))).cache()
    graph.edges.unpersist()
    results = [graph.connectedComponents()]
    once = reads.value
    results += [graph.pageRank(maxIter=2).vertices, graph.k_core(), graph.triangleCount(StorageLevel.MEMORY_ONLY)]
    rows = [sorted(result.collect()) for result in results]
    assert reads.value == once > 0
    graph.unpersist(blocking=True)
    assert cached(spark) <= before
    del graph
    gc.collect()
    spark._jvm.System.gc()
    assert [sorted(result.collect()) for result in results] == rows


@pytest.mark.slow
def test_a_loop_keeps_only_its_result_and_a_failed_one_nothing(spark, friends):
    def loop(update):
        builder = friends.pregel.setMaxIter(3).withVertexColumn("n", F.lit(0), update)
        return builder.sendMsgToDst(Pregel.src("n")).aggMsgs(F.max(Pregel.msg())).run()

    before = cached(spark)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        loop(F.udf(lambda n: 1 // (1 - n), "int")("n"))
    assert cached(spark) <= before
    assert set(column(loop(F.col("n") + 1), "n").values()) == {3}
    assert len(cached(spark) - before) == 1


@pytest.mark.slow
def test_nothing_needs_a_spark_context_or_stays_in_scratch_storage(serverless, tmp_path):
    assert not isinstance(serverless, SparkSession)
    graph = GraphFrame(*Example("string").frames(serverless), scratch=tmp_path).cache()
    ranks = graph.pageRank(maxIter=2).vertices
    graph.unpersist()
    assert sum(column(ranks, "pagerank").values()) == pytest.approx(12)
    assert len(list(tmp_path.iterdir())) == 1  # it is the result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "id_of"),
    [
        ("double", lambda n: n / 10),
        ("date", lambda n: datetime.date(2020, 1, 1 + n)),
        pytest.param("tinyint", lambda n: n, marks=pytest.mark.exhaustive),
        pytest.param("decimal(5, 2)", lambda n: Decimal(n) / 4, marks=pytest.mark.exhaustive),
    ],
)
def test_ids_of_other_types(spark, kind, id_of):
    draws, network = random.Random(0), nx.empty_graph(map(id_of, range(12)), nx.DiGraph)
    network.add_edges_from((id_of(draws.randrange(12)), id_of(draws.randrange(12))) for _ in range(14))
    vertices = spark.createDataFrame([(id,) for id in network], f"id {kind}")
    graph = GraphFrame(vertices, spark.createDataFrame(list(network.edges), f"src {kind}, dst {kind}"))
    assert groups(graph.connectedComponents(), "component") == set(
        map(frozenset, nx.weakly_connected_components(network))
    )
    hops = nx.shortest_path_length(network, target=(landmark := id_of(4)))
    expected = {id: {landmark: hops[id]} if id in hops else {} for id in network}
    assert column(graph.shortestPaths([landmark]), "distances") == expected
    graph.unpersist()


@pytest.mark.slow
def test_many_landmarks(spark):
    network = nx.gnm_random_graph(150, 250, seed=0, directed=True)
    graph = GraphFrame(spark.range(150), spark.createDataFrame(list(network.edges), "src long, dst long"))
    hops = dict(nx.shortest_path_length(network))
    expected = {id: {landmark: count for landmark, count in hops[id].items() if landmark < 140} for id in network}
    assert column(graph.shortestPaths(list(range(140))), "distances") == expected
    graph.unpersist()


@pytest.mark.slow
@pytest.mark.parametrize("vertices", [0, 2])
def test_a_graph_without_edges(spark, vertices):
    graph, ids = GraphFrame(spark.range(vertices), spark.createDataFrame([], "src long, dst long")), range(vertices)
    assert column(graph.connectedComponents(), "component") == {id: id for id in ids}
    assert column(graph.stronglyConnectedComponents(1), "component") == {id: id for id in ids}
    assert column(graph.labelPropagation(2), "label") == {id: id for id in ids}
    assert column(graph.pageRank(maxIter=2).vertices, "pagerank") == pytest.approx(dict.fromkeys(ids, 1.0))
    assert column(graph.shortestPaths([0]), "distances") == {id: {} if id else {0: 0} for id in ids}
    assert column(graph.k_core(), "kcore") == dict.fromkeys(ids, 0)
    assert column(graph.triangleCount(StorageLevel.MEMORY_ONLY), "count") == dict.fromkeys(ids, 0)
    assert graph.maximal_independent_set().count() == vertices
    assert graph.detectingCycles().count() == graph.powerIterationClustering(2, 3).count() == 0
    graph.unpersist()


@pytest.mark.slow
def test_power_iteration_finds_cliques_that_weak_edges_join(spark):
    edges = [(a, b, 1.0 if a // 8 == b // 8 else 0.01) for a, b in nx.ring_of_cliques(3, 8).edges]
    graph = GraphFrame(spark.range(24), spark.createDataFrame(edges, "src long, dst long, weight double"))
    clusters = graph.powerIterationClustering(3, 20, "weight")
    assert groups(clusters, "cluster") == {frozenset(range(first, first + 8)) for first in (0, 8, 16)}


@pytest.mark.slow
def test_their_property_graphs_give_our_class(spark):
    people = pg.VertexPropertyGroup("people", spark.range(3))
    films = pg.VertexPropertyGroup("films", spark.range(2))
    seen = spark.createDataFrame([(0, 0), (1, 0), (2, 1)], "person long, film long")
    likes = pg.EdgePropertyGroup("likes", seen, people, films, False, "person", "film")
    projected = pg.PropertyGraphFrame([people, films], [likes]).projection_by("people", "films", "likes")
    graph = projected.to_graphframe(["people"], ["projected_likes"])
    joined = projected.join_vertices(graph.connectedComponents(), ["people"])
    assert groups(joined.selectExpr("int(external_id) id", "component"), "component") == {
        frozenset([0, 1]),
        frozenset([2]),
    }
    graph.unpersist()


@pytest.mark.slow
def test_their_belief_propagation_runs(spark):
    model = examples.Graphs(spark).gridIsingModel(2)
    beliefs = column(examples.BeliefPropagation.runBPwithGraphFrames(model, 1).vertices, "belief")
    assert len(beliefs) == 4 and all(0 < belief < 1 for belief in beliefs.values())
