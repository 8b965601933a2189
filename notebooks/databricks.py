# Databricks notebook source
# MAGIC %md
# MAGIC # Shortest paths from a table to a table
# MAGIC
# MAGIC This notebook is the same on dedicated, standard and serverless compute: the DataFrame decides the runner.
# MAGIC The job in `conf/databricks.yml` installs the package. By hand, upload its wheel to a volume and run
# MAGIC `%pip install /Volumes/.../pregel_dataflow-0.2.0-py3-none-any.whl`. Do not install the `spark` extra.

# COMMAND ----------

import math
from dataclasses import dataclass

import pregel_dataflow as pregel

dbutils.widgets.text("edges", "", "Table with src, dst, weight; empty for a sample")
dbutils.widgets.text("source", "0", "Id of the source")
dbutils.widgets.text("output", "", "New table for the distances")
dbutils.widgets.text("scratch", "", "Schema for state, on serverless")

# COMMAND ----------

if table := dbutils.widgets.get("edges"):
    edges = spark.table(table)
else:  # a tree in which each vertex has ten children
    edges = spark.range(1, 1111).selectExpr("(id - 1) div 10 as src", "id as dst", "double(id % 3 + 1) as weight")

# COMMAND ----------


@dataclass(frozen=True)
class ShortestPaths(pregel.Program[float, float]):  # value type, message type
    source: pregel.VertexId
    combiner = pregel.Min

    def initial_value(self, vertex):
        return math.inf

    def compute(self, vertex, messages):
        best = 0.0 if vertex.id == self.source else math.inf
        for distance in messages:
            best = min(best, distance)
        if best < vertex.value:
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + edge.value)
        vertex.vote_to_halt()


# COMMAND ----------

# MAGIC %md
# MAGIC Leaving the `with` statement frees the run's cached blocks or scratch tables, so save the result within it.

# COMMAND ----------

with pregel.Graph(edges) as graph:
    program = ShortestPaths(source=graph.id_type(dbutils.widgets.get("source")))
    result = pregel.run(program, graph, scratch=dbutils.widgets.get("scratch") or None, progress=True)
    distances = result.to_spark().withColumnRenamed("value", "distance")
    if output := dbutils.widgets.get("output"):
        distances.write.saveAsTable(output)
    display(distances.orderBy("distance", "id").limit(20).toPandas())

# COMMAND ----------

result  # noqa: B018 - a cell that ends in a result shows its report
