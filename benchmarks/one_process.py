"""The local runner against NetworKit, a C++ library for one machine."""

import numpy as np
import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import CORES
from benchmarks.timing import compared, race
from pregel_dataflow import algorithms


def networkit(scale, repeats):
    """On a simple, undirected R-MAT graph with a quarter of the edges. Both have it loaded, and two threads."""
    import networkit as nk

    nk.setNumberOfThreads(CORES)
    data = graphs.rmat_made_simple(scale - 2)
    ids, src, dst, weights = data.edges
    graph, ends = pregel.Graph(pq.read_table(data.path), directed=False), (src.astype(np.uint64), dst.astype(np.uint64))
    plain = nk.GraphFromCoo(ends, n=len(ids))
    weighted = nk.GraphFromCoo((weights.copy(), ends), n=len(ids), weighted=True)

    def same_scores(ours, theirs):
        np.testing.assert_allclose(data.values_in(ours.to_arrow()), theirs.scores())

    def same_weight(ours, theirs):
        assert ours.emitted.to_arrow()["weight"].to_numpy().sum() == theirs.getTotalWeight()

    def modularity(labels):
        labels = np.unique(labels, return_inverse=True)[1]
        shares = np.bincount(labels[np.r_[src, dst]]) / (2 * len(src))
        return np.mean(labels[src] == labels[dst]) - shares @ shares

    def as_modular(ours, theirs):
        assert modularity(data.values_in(ours.to_arrow())) > 0.95 * modularity(theirs.getPartition().getVector())

    races = {
        "leiden": (lambda: nk.community.ParallelLeiden(plain).run(), as_modular),
        "minimum_spanning_forest": (lambda: nk.graph.KruskalMSF(weighted).run(), same_weight),
        "core_number": (lambda: nk.centrality.CoreDecomposition(plain).run(), same_scores),
    }
    for name, (peer, check) in races.items():
        answers, sides = {}, {"ours": lambda name=name: getattr(algorithms, name)(graph), "theirs": peer}
        ours, theirs = race(sides, 1 + repeats, answers.__setitem__).values()  # the first round loads and compiles
        check(*answers.values())
        work = f"`{name}` in one process, {data.size / 1e6:.2g} million edges"
        yield compared("losses", work, "NetworKit", ours[1:], theirs[1:])
