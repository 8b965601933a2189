"""The engine's own loops, interpreted and compiled, against plain Python."""

import math
import random

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from seeds import seeds

import pregel_dataflow as pregel
from pregel_dataflow.cluster import wire
from pregel_dataflow.compiler import kernels
from pregel_dataflow.storage import ids, taking, text

HASHES_OF_INTS = [16294208416658607535, 16490336266968443936, 3055647633038352039]
HASHES_OF_TEXTS = [5197578548964807871, 16794999490258942337, 7408894514508244143, 13253851020718478607]


@pytest.fixture(autouse=True, params=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(kernels, "ITEMS_LIKE_COMPILING", 0 if request.param == "compiled" else 2**62)
    monkeypatch.setattr(text, "_LIKE_ARROW", 0)
    monkeypatch.setattr(wire, "_NARROW_FROM", 1)
    monkeypatch.setattr(wire, "_PACK_FROM", 1)


@pytest.mark.parametrize("lowest", [-(2**63), -40, 2**63 - 3000])
def test_ints_are_ranked_exactly(lowest):
    draws = random.Random(lowest)
    for span in (1, 31, 32, 33, 100, 3000):
        some = [lowest + draws.randrange(span) for _ in range(200)]
        names, ranks = ids.ranked(pa.array(some))
        assert (names.to_pylist(), names.take(ranks).to_pylist()) == (sorted(set(some)), some)


def test_hashes_are_those_of_the_first_release():
    """Saved graphs and `vertex.random()` depend on them."""
    assert ids.hashes(pa.array([0, -1, 2**63 - 1])).tolist() == HASHES_OF_INTS
    assert ids.hashes(pa.array([0, -1], pa.int32())).tolist() == HASHES_OF_INTS[:2]
    texts = pa.array(["skipped", "", "a", "12345678", "naïve and rather long"], pa.large_string())
    assert ids.hashes(texts[1:]).tolist() == HASHES_OF_TEXTS


@pytest.mark.parametrize("collide", [False, True])
def test_texts_are_ranked_exactly(monkeypatch, collide):
    if collide:
        monkeypatch.setattr(text, "hashes", lambda column: np.full(len(column), 2**64 - 1, np.uint64))
    draws = random.Random(0)
    words = [bytes(draws.choices(b"\0\xffa", [20, 1, 1], k=draws.randrange(19))) for _ in range(400)]
    for some in (words, words[:1], [b"", b""], []):
        names, ranks = ids.ranked(pa.array([b"before", *some], pa.large_binary())[1:])
        assert names.to_pylist() == sorted(set(some))
        assert names.take(ranks).to_pylist() == some


KINDS = [
    int,
    lambda n: 2**31 - 20 + n,
    lambda n: -(2**63) + n,
    lambda n: (n - 9) * 2**57,
    lambda n: "x" * (n % 11) + str(n),
]


@pytest.mark.parametrize("name", KINDS)
def test_edges_are_in_order_of_target_and_then_of_input(monkeypatch, name):
    class Listing(pregel.Program[list[tuple[pregel.VertexId, float]], bool]):
        def initial_value(self, vertex):
            return [(edge.target, edge.value) for edge in vertex.edges]

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    monkeypatch.setattr("pregel_dataflow.cluster.threads._ROWS_PER_SPLIT", 7)
    for seed in seeds(9):
        draws, weighted = random.Random(seed), seed % 2
        rows = [
            (name(draws.randrange(at // 4 + 1)), name(draws.randrange(at // 3 + 2)), at * weighted + 1.0)
            for at in range(120)
        ]
        graph = pregel.Graph(
            [row[: 2 + weighted] for row in rows], partitions=1 + seed % 3, split_hubs=9 if seed % 4 == 2 else "auto"
        )
        for id, edges in pregel.run(Listing(), graph, compile=False).to_list():
            assert edges == sorted((dst, weight) for src, dst, weight in rows if src == id)
        assert graph.num_edges == len(rows)


def test_ints_cross_the_wire_unchanged():
    draws = np.random.default_rng(0)
    columns = [
        low + draws.integers(2**bits, size=700) for bits in (0, 1, 7, 31, 54, 55, 56, 62) for low in (0, -(2**63))
    ]
    columns += [np.array([-(2**63), 2**63 - 1, *[0] * 4000]), np.array([-(2**31), 2**31 - 1, *range(3000)], np.int32)]
    columns += [np.arange(2000)[::-3], np.array([5]), np.array([2**55 - 1, *[0] * 255] * 2)]
    for column in columns:
        array, arrow = wire.values(wire.packets((column, pa.array(column)), 0))[0]
        assert (array.dtype, array.tolist()) == (column.dtype, column.tolist())
        assert arrow.equals(pa.array(column))
    assert len(next(wire.packets(np.arange(0, 20_000, 2), 0))) < 2 * 10_000


def test_components_equal_networkxs():
    for seed in seeds(12):
        network = nx.gnm_random_graph(150, 60 + 15 * seed, seed, directed=True)
        graph = pregel.Graph(list(network.edges), list(network), partitions=1 + seed % 3)
        expected = {id: min(part) for part in nx.weakly_connected_components(network) for id in part}
        assert pregel.algorithms.connected_components(graph).to_dict() == expected


@kernels.Kernel
def _read(column, at):
    return column[at]


def test_a_position_beyond_the_end_is_an_error():
    assert _read(np.array([-7], np.int32), 0) == -7
    with pytest.raises(IndexError):
        _read(np.array([-7], np.int32), 1)


def test_ids_may_lie_anywhere_in_memory():
    numbers = np.frombuffer(bytes(4) + (2**40 + np.arange(6)).tobytes(), np.int64, offset=4)
    graph = pregel.Graph(pa.table({"src": numbers[:3], "dst": numbers[3:]}), partitions=2)
    assert graph.edges.to_list() == [(2**40 + n, 2**40 + n + 3, 1.0) for n in range(3)]


@pytest.mark.parametrize("seed", seeds(3))
def test_rows_are_taken_as_arrow_takes_them(monkeypatch, seed):
    monkeypatch.setattr(taking, "ITEMS_LIKE_COMPILING", 0)
    draws = random.Random(seed)

    def some(make):
        return [make() for _ in range(draws.randrange(4))]

    def number():
        return draws.choice([-0.0, math.nan, 1.5])

    def whole():
        return draws.randrange(-(2**63), 2**63)

    pair = pa.struct([("n", pa.int64()), ("s", pa.large_string())])
    kinds = {
        pa.float64(): number,
        pa.large_list(pa.float64()): lambda: some(number),
        pa.large_list(pa.int64()): lambda: draws.choice([None, [], [1, None]]),
        pa.struct([("x", pa.float64()), ("xs", pa.large_list(pa.int64()))]): lambda: (number(), some(whole)),
        pa.large_list(pa.large_list(pair)): lambda: some(lambda: some(lambda: (draws.randrange(9), "a"))),
        pa.struct([("xs", pa.large_list(pa.int64()))]): lambda: (some(lambda: draws.choice([None, 2**62])),),
    }
    for kind, make in kinds.items():
        column = pa.array([make() for _ in range(40)], kind)[3:]
        for positions in (np.array(draws.choices(range(37), k=50), np.int32), np.zeros(0, np.int64)):
            (taken := taking.take(column, positions)).validate(full=True)
            assert (taken.type, repr(taken.to_pylist())) == (kind, repr(column.take(positions).to_pylist()))
        tail = pa.array([make() for _ in range(25)], kind)[seed:]
        for head in (column, column[:30], column[:0]):
            joined = pa.concat_arrays([head, tail])
            every = np.arange(len(joined))
            for positions in (every, every[:0], every[every % 5 > 0], np.array(draws.choices(every, k=50))):
                (taken := taking.take_joined(head, tail, positions)).validate(full=True)
                assert (taken.type, repr(taken.to_pylist())) == (kind, repr(joined.take(positions).to_pylist()))


def test_ranges_are_copied_within_bounds():
    def copy(firsts, bounds):
        taken = np.zeros(4, np.int64)
        taking._copy_ranges(np.arange(5), np.array([7, 8]), np.array(firsts), np.array(bounds), taken)
        return taken.tolist()

    assert copy([2, 3, 5], [0, 1, 3, 4]) == [2, 3, 4, 7]
    for beyond in (([3], [0, 3]), ([0], [0, 5]), ([6], [0, 2]), ([-1], [0, 2])):
        with pytest.raises((IndexError, ValueError)):
            copy(*beyond)
