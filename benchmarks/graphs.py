"""The benchmark's graphs as Parquet folders, and their answers by SciPy."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csgraph, csr_array

from pregel_dataflow.io import generators

BUILD = Path(__file__).parents[1] / "build" / "benchmark"


class Dataset:
    def __init__(self, name, make):
        folder = BUILD / f"{name}.parquet"
        self.path = str(folder)
        if not folder.exists():
            table, draft = make(), folder.with_suffix(".partial")
            draft.mkdir(parents=True, exist_ok=True)
            half = -(-len(table) // 2)
            for part in range(2):
                pq.write_table(table.slice(part * half, half), draft / f"part-{part}.parquet")
            draft.rename(folder)
        self.size = sum(pq.read_metadata(part).num_rows for part in folder.iterdir())

    @cached_property
    def edges(self):
        """The sorted ids, and each edge's ends as positions among them, and its weight."""
        table = pq.read_table(self.path)
        src, dst = (table[end].to_numpy() for end in ("src", "dst"))
        present = np.zeros(max(src.max(), dst.max()) + 1, bool)
        present[src] = present[dst] = True
        positions = np.cumsum(present, dtype=np.int32) - 1
        weights = table["weight"].to_numpy() if "weight" in table.column_names else np.ones(len(table))
        return np.flatnonzero(present), positions[src], positions[dst], weights

    @cached_property
    def hub(self):
        ids, src, _, _ = self.edges
        return int(ids[np.bincount(src).argmax()])

    @cached_property
    def transitions(self):
        ids, src, dst, _ = self.edges
        return csr_array((1 / np.bincount(src)[src], (dst, src)), (len(ids), len(ids)))

    def ranks(self, iterations=20):
        size = self.transitions.shape[0]
        ranks = np.full(size, 1 / size)
        for _ in range(iterations):
            ranks = 0.15 / size + 0.85 * (self.transitions @ ranks)
        return ranks

    def check_ranks(self, table):
        ranks, expected = self.values_in(table), self.ranks()
        np.testing.assert_allclose(ranks / ranks.sum(), expected / expected.sum(), rtol=1e-6)

    def check_components(self, table):
        _, expected = csgraph.connected_components(self.transitions, directed=False)
        _, labels = np.unique(self.values_in(table), return_inverse=True)
        assert labels.max() == expected.max() == len(np.unique(labels * len(labels) + expected)) - 1

    def distance_check(self, source):
        ids, src, dst, weights = self.edges
        order = np.argsort(src, kind="stable")
        offsets = np.r_[0, np.cumsum(np.bincount(src, minlength=len(ids)))]
        matrix = csr_array((weights[order], dst[order], offsets), (len(ids), len(ids)))  # keeps parallel edges apart
        expected = csgraph.dijkstra(matrix, indices=np.searchsorted(ids, source))
        return lambda table: np.testing.assert_allclose(self.values_in(table), expected, rtol=1e-9)

    def values_in(self, table):
        table = table.sort_by("id")
        np.testing.assert_array_equal(table["id"].to_numpy(), self.edges[0])
        values = table["value"]
        return (values.cast(pa.float64()).fill_null(np.inf) if values.null_count else values).to_numpy()


def rmat(scale, weighted=False):
    return Dataset(f"rmat-{scale}{'-weighted' * weighted}", lambda: generators.rmat(scale, weighted=weighted))


def with_text_ids(dataset):
    def make():
        table = pq.read_table(dataset.path)
        text = {end: pc.cast(table[end], pa.string()) for end in ("src", "dst")}
        return pa.table({end: pc.binary_join_element_wise("user-", ids, "") for end, ids in text.items()})

    return Dataset(Path(dataset.path).stem + "-text", make)


def grid(side):
    def make():
        ids = np.arange(side * side).reshape(side, side)
        a, b = np.r_[ids[:, :-1].ravel(), ids[:-1].ravel()], np.r_[ids[:, 1:].ravel(), ids[1:].ravel()]
        order = np.argsort(np.r_[a, b], kind="stable")  # so that each half of the rows is a half of the grid
        return pa.table({"src": np.r_[a, b][order], "dst": np.r_[b, a][order]})

    return Dataset(f"grid-{side}", make)


def road(side):
    """A grid without a fifth of its streets, whose lengths are random. Each street is there both ways."""

    def make():
        rng, ids = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
        a, b = np.r_[ids[:, :-1].ravel(), ids[:-1].ravel()], np.r_[ids[:, 1:].ravel(), ids[1:].ravel()]
        kept = (rng.random(len(a)) < 0.8) | (a < side)
        a, b, lengths = a[kept], b[kept], rng.uniform(1, 100, kept.sum())
        return pa.table({"src": np.r_[a, b], "dst": np.r_[b, a], "weight": np.r_[lengths, lengths]})

    return Dataset(f"road-{side}", make)


def binary_tree(edges):
    return Dataset(f"tree-{edges}", lambda: generators.binary_tree(edges + 1))


def _simple(src, dst):
    """Each pair once, in a random direction, on ids without gaps."""
    pairs = np.unique((np.minimum(src, dst) << 32 | np.maximum(src, dst))[src != dst])
    ends = np.unique([pairs >> 32, pairs & 2**32 - 1], return_inverse=True)[1].reshape(2, -1)
    rng = np.random.default_rng(0)
    turned = rng.random(len(pairs)) < 0.5
    src, dst = np.where(turned, ends[::-1], ends)
    return pa.table({"src": src, "dst": dst, "weight": rng.integers(1, 100, len(pairs)).astype(float)})


def small_clusters(edges):
    """Clusters of up to eight records with ten links each, as in entity resolution. The ids are strings."""

    def make():
        draw = np.random.default_rng(0)
        firsts, ids = np.arange(edges) // 10 * 8, draw.permutation(edges // 10 * 8 + 8)
        return pa.table({end: ids[firsts + draw.integers(8, size=edges)] for end in ("src", "dst")})

    return with_text_ids(Dataset(f"clusters-{edges}", make))


def rmat_made_simple(scale):
    def make():
        table = generators.rmat(scale)
        return _simple(table["src"].to_numpy(), table["dst"].to_numpy())

    return Dataset(f"rmat-{scale}-simple", make)


def planted(edges):
    """Communities of 50 to 2,000 with shuffled ids. The mean degree is 20, and three edges in ten go anywhere."""

    def make():
        rng, count = np.random.default_rng(0), round(1.03 * edges)
        sizes = (50 * 40 ** rng.random(edges // 500)).astype(int)
        sizes = sizes[np.cumsum(sizes) <= edges // 10]
        firsts, spans = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
        src, ids = rng.integers(len(firsts), size=count), rng.permutation(len(firsts))
        dst = np.where(
            rng.random(count) < 0.3, rng.integers(len(ids), size=count), firsts[src] + rng.integers(spans[src])
        )
        return _simple(ids[src], ids[dst])

    return Dataset(f"planted-{edges}", make)
