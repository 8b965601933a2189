"""What graphframes-py calls in place of its JAR. The names here, and those of the arguments, are theirs."""

from __future__ import annotations

from typing import Any, NoReturn

from pregel_dataflow.errors import PregelError
from pregel_dataflow.graphframes import _algorithms, _clustering, _messages, _motifs, _traversals
from pregel_dataflow.graphframes._loaded import Loaded


class Backend(Loaded):
    connectedComponents = _algorithms.connected_components
    stronglyConnectedComponents = _algorithms.strongly_connected_components
    shortestPaths = _algorithms.shortest_paths
    triangleCount = _algorithms.triangle_count
    k_core = _algorithms.k_core
    maximal_independent_set = _algorithms.maximal_independent_set
    detectingCycles = _algorithms.detecting_cycles

    labelPropagation = _clustering.label_propagation
    neighborhood_aware_cdlp = _clustering.neighborhood_aware_cdlp
    powerIterationClustering = _clustering.power_iteration_clustering

    find = _motifs.find
    bfs = _traversals.bfs
    all_paths = _traversals.all_paths
    aggregate_neighbors = _traversals.aggregate_neighbors
    hyper_anf = _traversals.hyper_anf

    aggregateMessages = _messages.aggregate_messages
    triplets = property(_messages.triplets)
    pregel = property(_messages.Pregel)

    @property
    def _vertices(self) -> Any:
        return self.vertices

    @property
    def _edges(self) -> Any:
        return self.edges

    @property
    def _spark(self) -> Any:
        return self.vertices.sparkSession

    def svdPlusPlus(self, **_: Any) -> NoReturn:
        raise PregelError("svdPlusPlus is not offered. To factorise ratings, use pyspark.ml.recommendation.ALS")

    def rw_embeddings(self, _: Any) -> NoReturn:
        raise PregelError(
            "RandomWalkEmbeddings is not offered. Use pregel.algorithms.fast_rp(pregel.Graph.from_graphframe(g)), "
            "or give the result of pregel.algorithms.random_walks to pyspark.ml.feature.Word2Vec"
        )
