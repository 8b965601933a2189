"""Where machine code is most easily not Python. The expected values are CPython's."""

import copy
import decimal
import hashlib
import math
import signal
import threading
import time
import tracemalloc
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pytest

import pregel_dataflow as pregel

LONE = pregel.Graph([], [3])
both_ways = pytest.mark.parametrize("compile", [True, False])


class Wires(pregel.Program[int, int]):
    aggregators = {"name": pregel.Aggregator(pregel.Min, str)}

    def initial_value(self, vertex):
        return int(vertex.value == "wire")

    def compute(self, vertex, messages):
        if not vertex.superstep:
            vertex.value += sum(10 * (edge.value == "wire") + 100 * (edge.value != "wire") for edge in vertex.edges)
            vertex.aggregate("name", "wire")
        else:
            nearest = vertex.edges[0].target if vertex.out_degree else None
            vertex.value += 1000 * (vertex.aggregated("name") == "wire") + 10000 * (nearest == "b")
            vertex.vote_to_halt()


def test_a_string_that_may_be_none_equals_a_literal():
    graph = pregel.Graph([("a", "b", "wire"), ("a", "c", None)], {"a": "wire", "b": None, "c": "card"})
    assert pregel.run(Wires(), graph, compile=True).to_dict() == {"a": 11111, "b": 1000, "c": 1000}


@dataclass(frozen=True)
class Corners(pregel.Program[object, int]):
    table: np.ndarray = field(default_factory=lambda: np.array([7]))
    f: float = 7
    steps: list[float] = field(default_factory=lambda: [1e-9, 3])
    narrow: np.float32 = field(default_factory=lambda: np.float32(0.1))

    def evaluate(self, id):
        a, b = np.array([1.0, 2.0, 3.0]), np.ones(2)
        a[1:] += a[:-1]
        digest = int.from_bytes(hashlib.blake2b(str(id).encode(), digest_size=8).digest(), "big") | 1 << 63
        return {
            "overlap": a.tolist(),
            "mask": (-id & 0xFFFFFFFFFFFFFFFF) % 10,
            "product": (id * 6364136223846793005 * 99 + 1) % (2**61 - 1),
            "modulus": (id & 255) * (2**63 - 1) % (2**89 - 1) % 1000,
            "digest": (digest >> 4, digest.bit_length(), digest / 2**64, isinstance(digest, int)),
            "nan": [math.nan % x // x for x in self.steps],
            "round": round(2**53 - 2 + id),
            "tuples": (2**53 - 2 + id, 1) == (2.0**53, 1),
            "digits": [1.1 ** (20 * id), math.lgamma(id - 0.5)],
            "bools": (b[0] > 0) + (b[1] > 0),
            "fields": f"{self.table[0]} {self.f // 2} {self.narrow * id} {id} {id}",
        }

    def compute(self, vertex, messages):
        vertex.value = list(self.evaluate(vertex.id).items())
        vertex.vote_to_halt()


def test_corners_of_numbers_and_arrays():
    found = dict(pregel.run(Corners(), LONE, compile=True, spot_check=False).to_dict()[3])
    assert repr(found) == repr(Corners().evaluate(3))
    assert (found["overlap"], found["mask"], found["round"], found["tuples"]) == ([1, 3, 5], 3, 2**53 + 1, False)


@dataclass(frozen=True)
class Lengths(pregel.Program[float, int]):
    case: str
    size: int

    def compute(self, vertex, messages):
        a, b = np.zeros(self.size), np.arange(1.0, 3.0)
        if self.case == "+=":
            a += b
        elif self.case == "out":
            np.add(b, b, a)
        else:
            a = a[b > 0]
        vertex.value = a.sum()
        vertex.vote_to_halt()


@pytest.mark.parametrize("size", [0, 3, 2_000_000])
@pytest.mark.parametrize(("case", "error"), [("+=", "ValueError"), ("out", "ValueError"), ("mask", "IndexError")])
def test_arrays_of_unlike_length(case, error, size):
    with pytest.raises(pregel.ProgramError, match=error):
        pregel.run(Lengths(case, size), LONE, compile=True)


@dataclass
class Nested(pregel.Program[tuple[list[float], int, np.ndarray], int]):
    start: np.ndarray = field(default_factory=lambda: np.zeros(1))
    table: np.ndarray = field(default_factory=lambda: np.array([7]))

    def compute(self, vertex, messages):
        vertex.value = ([1], self.table[0], self.start.copy())
        vertex.value[0].append(2.5)
        vertex.vote_to_halt()


@both_ways
def test_a_list_within_a_tuple_can_be_appended_to(compile):
    assert pregel.run(Nested(), LONE, compile=compile).to_dict()[3][:2] == ([1.0, 2.5], 7)


class FromField(pregel.Program[np.ndarray, int]):
    def __init__(self):
        self.start = np.zeros(1)

    def compute(self, vertex, messages):
        vertex.value = self.start
        vertex.value += vertex.id
        vertex.vote_to_halt()


@both_ways
def test_a_field_that_becomes_a_value_is_copied(compile):
    values = pregel.run(FromField(), pregel.Graph([(1, 2)]), compile=compile).to_dict()
    assert {id: value.tolist() for id, value in values.items()} == {1: [1], 2: [2]}


class Gathers(pregel.Program[int, list[int]]):
    def combiner(self, a, b):
        return a + b

    def compute(self, vertex, messages):
        if not vertex.superstep:
            vertex.send_to_neighbors([vertex.id])
        vertex.value = sum(len(set(ids)) for ids in messages)
        vertex.vote_to_halt()


@pytest.mark.slow
def test_a_combiner_on_lists_needs_no_memory_for_its_steps():
    """All the steps together take 3.6 GB, and machine code gives up at 2 GiB."""
    star = pregel.Graph(pa.table({"src": range(1, 30_001), "dst": [0] * 30_000}))
    assert pregel.run(Gathers(), star, compile=True).to_dict()[0] == 30_000
    tracemalloc.start()
    try:
        assert pregel.run(Gathers(), star, compile=False).to_dict()[0] == 30_000
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@dataclass(frozen=True)
class Floods(pregel.Program[int, int]):
    count: int

    def compute(self, vertex, messages):
        for _ in range(0 if vertex.superstep else self.count):
            vertex.send(vertex.id, 1)
        vertex.value = len(messages)
        vertex.vote_to_halt()


@both_ways
def test_the_budget_is_the_same_both_ways(compile):
    """Each message has a sender, a target and a number, of eight bytes."""
    for count in (20_000, 10**6 // 24):
        assert pregel.run(Floods(count), LONE, compile=compile, message_budget=10**6).to_dict() == {3: count}
    with pytest.raises(pregel.PregelError, match="message_budget"):
        pregel.run(Floods(10**6 // 24 + 1), LONE, compile=compile, message_budget="976.5625KB")  # 10**6 bytes


class Draws(pregel.Program[list[float], int]):
    monotone = True

    def compute(self, vertex, messages):
        vertex.value.append(vertex.random())
        if len(vertex.value) < 9:
            vertex.send_to_neighbors(1)
        vertex.vote_to_halt()


def test_each_extra_round_has_fresh_random_numbers():
    graph = pregel.Graph([(1, 1)], partitions=2, partitioner=int)
    compiled, interpreted = (pregel.run(Draws(), graph, compile=mode) for mode in (True, False))
    assert compiled.supersteps < 9 == len(set(compiled.to_dict()[1]))
    assert compiled.to_dict() == interpreted.to_dict()


@dataclass(frozen=True)
class Endless(pregel.Program[int, int]):
    step: int

    def compute(self, vertex, messages):
        while vertex.value < 1:
            vertex.value += self.step
        vertex.vote_to_halt()


def interrupt_once_busy():
    """Waits for processor time, which passes only while the loop runs, however loaded the machine is."""
    started = time.process_time()
    while time.process_time() < started + 0.3:
        time.sleep(0.02)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize("partitions", [1, 2])
def test_ctrl_c_stops_an_endless_loop(partitions, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore the signal
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    graph = pregel.Graph([], range(8), partitions=partitions)
    pregel.run(Endless(1), graph, compile=True)
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt_once_busy).start()
        pregel.run(Endless(0), graph, compile=True)


def test_an_error_from_a_handler_of_signals_stops_an_endless_loop(request):
    def out_of_time(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGINT, out_of_time)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    pregel.run(Endless(1), graph := pregel.Graph([], range(8), partitions=1), compile=True)
    with pytest.raises(TimeoutError):
        threading.Thread(target=interrupt_once_busy).start()
        pregel.run(Endless(0), graph, compile=True)


class Thirds(pregel.Program[decimal.Decimal, int]):
    def compute(self, vertex, messages):
        vertex.value = decimal.Decimal("1.2345") * vertex.id
        vertex.vote_to_halt()


def test_decimals_follow_the_context():
    assert pregel.run(Thirds(), LONE, compile=True).to_dict()[3] == decimal.Decimal("3.7035")
    with decimal.localcontext(prec=3):
        assert pregel.run(Thirds(), LONE, compile=True).to_dict()[3] == decimal.Decimal("3.70")


class Spread(pregel.GasProgram[frozenset[int], int]):
    combiner = pregel.Sum

    def initial_value(self, vertex):
        return frozenset(range(0, 9 * vertex.id, 8))

    def gather(self, edge):
        return sum(at * number for at, number in enumerate(edge.neighbor.value))

    def apply(self, vertex, total):
        vertex.value = frozenset([total])

    def scatter(self, edge):
        return False


@both_ways
def test_a_neighbours_set_has_the_order_of_one_built_from_its_sorted_items(compile):
    result = pregel.run(Spread(), pregel.Graph([(n, (n + 1) % 30) for n in range(30)]), compile=compile)
    totals = [sum(at * number for at, number in enumerate(frozenset(range(0, 9 * n, 8)))) for n in range(30)]
    assert result.to_dict() == {(n + 1) % 30: {total} for n, total in enumerate(totals)}


class CopiesAGenerator(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        vertex.value = sum(copy.deepcopy(number for number in range(3)))
        vertex.vote_to_halt()


def test_a_generator_cannot_be_copied():
    with pytest.warns(pregel.CompileWarning, match="copying"), pytest.raises(pregel.ProgramError, match="generator"):
        pregel.run(CopiesAGenerator(), LONE)
