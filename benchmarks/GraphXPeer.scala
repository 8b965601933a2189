package benchmarks

import org.apache.spark.graphx._
import org.apache.spark.sql.{DataFrame, SparkSession}

/** Each method returns once its result is computed and cached. */
class GraphXPeer(spark: SparkSession, path: String) {
  import spark.implicits._

  private val graph: Graph[Boolean, Double] = {
    val rows = spark.read.parquet(path)
    val weighted = rows.columns.contains("weight")
    val edges = rows.queryExecution.toRdd.map { row =>
      Edge(row.getLong(0), row.getLong(1), if (weighted) row.getDouble(2) else 1.0)
    }
    Graph.fromEdges(edges, false).cache()
  }
  graph.edges.count()
  graph.vertices.count()

  def pageRank(iterations: Int): DataFrame = computed(graph.staticPageRank(iterations)).toDF("id", "value")

  def components(): DataFrame = computed(graph.connectedComponents()).toDF("id", "value")

  def shortestPaths(source: Long): DataFrame = {
    val start = graph.mapVertices((id, _) => if (id == source) 0.0 else Double.PositiveInfinity)
    val done = start.pregel(Double.PositiveInfinity, Int.MaxValue, EdgeDirection.Out)(
      (_, distance, offer) => math.min(distance, offer),
      edge =>
        if (edge.srcAttr + edge.attr < edge.dstAttr) Iterator((edge.dstId, edge.srcAttr + edge.attr))
        else Iterator.empty,
      math.min)
    computed(done).toDF("id", "value")
  }

  private def computed[V](result: Graph[V, _]): VertexRDD[V] = {
    result.vertices.cache().count()
    result.vertices
  }
}
