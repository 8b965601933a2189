"""k-means by vector aggregators. Each vertex is a point, and the master moves the centres.

python examples/k_means.py
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import pregel_dataflow as pregel


class Point(NamedTuple):
    place: np.ndarray
    cluster: int


@dataclass(frozen=True)
class KMeans(pregel.Program[Point, bool]):
    """Lloyd's method, from the given centres. The centres, and the sums for them, lie end to end in one vector."""

    start: list[list[float]]

    aggregators = {
        "centres": pregel.Aggregator(pregel.Sum, np.ndarray, sticky=True),
        "sums": pregel.Aggregator(pregel.Sum, np.ndarray),
        "counts": pregel.Aggregator(pregel.Sum, np.ndarray),
        "moved": pregel.Aggregator(pregel.Or, bool),
    }

    def initial_value(self, vertex):
        return Point(np.array(vertex.value), -1)

    def compute(self, vertex, messages):
        place, centres = vertex.value.place, vertex.aggregated("centres")
        size, k = len(place), len(self.start)
        nearest = np.argmin(((np.reshape(centres, (k, size)) - place) ** 2).sum(axis=1))
        vertex.aggregate("moved", nearest != vertex.value.cluster)
        vertex.value = Point(place, nearest)

        sums, counts = np.zeros(k * size), np.zeros(k)
        sums[nearest * size : (nearest + 1) * size], counts[nearest] = place, 1
        vertex.aggregate("sums", sums)
        vertex.aggregate("counts", counts)

    def master(self, step):
        if step.superstep == 0:
            step.set("centres", np.ravel(self.start))
        elif step.aggregated("moved"):
            counts = np.repeat(step.aggregated("counts"), len(self.start[0]))
            step.set(
                "centres", np.divide(step.aggregated("sums"), counts, step.aggregated("centres"), where=counts > 0)
            )
        else:
            step.halt()


if __name__ == "__main__":
    points = {"a": [0.0, 0.0], "b": [1.0, 0.0], "c": [8.0, 9.0], "d": [9.0, 9.0]}
    result = pregel.run(KMeans([points["a"], points["b"]]), pregel.Graph([], points))
    print(result.select("cluster").to_dict(), result.aggregated["centres"].reshape(2, -1))
