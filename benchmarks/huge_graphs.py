"""Graphs that are too large for one table. Spark writes them, and SciPy finds their answers a file at a time."""

from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import coo_array, csgraph

from benchmarks.graphs import BUILD

_FILES_OF_A_MATRIX = 16


class HugeDataset:
    """A Parquet folder whose ids are ints below `limit`. An answer is an array with a cell for each such int."""

    def __init__(self, name, limit, make, spark):
        self._folder, self.limit = BUILD / name, limit
        self.path = str(self._folder / "edges.parquet")
        if not (self._folder / "edges.parquet" / "_SUCCESS").exists():
            make(spark).write.parquet(self.path, "overwrite")
        self._files = sorted((self._folder / "edges.parquet").glob("*.parquet"))
        self.size = sum(pq.read_metadata(file).num_rows for file in self._files)

    def _parts(self):
        for file in self._files:
            yield [column.to_numpy().astype(np.int32) for column in pq.read_table(file, columns=["src", "dst"])]

    def _stored(self, name, compute):
        if not (path := self._folder / f"{name}.npy").exists():
            np.save(path, compute())
        return np.load(path, mmap_mode="r")

    @cached_property
    def ranks(self):
        """The ranks after 20 iterations, and NaN for an int that is no vertex."""

        def compute():
            parts, degrees, present = self._parts(), np.zeros(self.limit), np.zeros(self.limit, bool)
            matrices, ones = [], np.ones(self.size // len(self._files) * 2 * _FILES_OF_A_MATRIX)
            while some := list(islice(parts, _FILES_OF_A_MATRIX)):
                src, dst = map(np.concatenate, zip(*some, strict=True))
                matrices.append(coo_array((ones[: len(src)], (dst, src)), (self.limit, self.limit)))
                degrees += np.bincount(src, minlength=self.limit)
                present[src] = present[dst] = True
            ranks = np.full(self.limit, 1 / (size := present.sum()))
            for _ in range(20):
                shares = ranks / np.maximum(degrees, 1)
                ranks = 0.15 / size + 0.85 * sum(matrix @ shares for matrix in matrices)
            return np.where(present, ranks, np.nan)

        return self._stored("ranks", compute)

    @cached_property
    def components(self):
        """The smallest id in the component of each int."""

        def compute():
            labels, waiting = np.arange(self.limit, dtype=np.int32), []
            for number, (src, dst) in enumerate(self._parts(), 1):
                ends = np.array([labels[src], labels[dst]])
                waiting.append(ends[:, ends[0] != ends[1]])
                if sum(each.shape[1] for each in waiting) > 30_000_000 or number == len(self._files):
                    ends, waiting = np.concatenate(waiting, axis=1), []
                    matrix = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (self.limit, self.limit))
                    found = csgraph.connected_components(matrix, directed=False)[1]
                    labels = np.unique(found, return_index=True)[1].astype(np.int32)[found[labels]]
            return labels

        return self._stored("components", compute)


def check_written(folder, expected_of, count):
    """Checks a result that lies in Parquet files: it has `count` distinct ids, each with its expected value."""
    found = []
    for file in sorted(folder.glob("*.parquet")):
        ids, values = (column.to_numpy() for column in pq.read_table(file, columns=["id", "value"]))
        np.testing.assert_allclose(values, expected_of(ids), rtol=1e-9)
        found.append(ids.astype(np.int32))
    (ids := np.concatenate(found)).sort()
    assert len(ids) == count and (ids[1:] > ids[:-1]).all()
