"""Fractions, times of day, JSON, guessed results and large arrays in machine code. Expected values are CPython's."""

import base64
import heapq
import json
import statistics
import struct
import zlib
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from typing import NamedTuple
from urllib.parse import parse_qs

import numpy as np
import pytest

import pregel_dataflow as pregel
from pregel_dataflow.model.exact import same

GRAPH = pregel.Graph([(id, id + 1) for id in range(1, 20)], partitions=2)


def assert_as_interpreted(program, tolerance=0.0):
    compiled, interpreted = (pregel.run(program, GRAPH, compile=each).to_dict() for each in (True, False))
    assert same(compiled, interpreted, tolerance)


@dataclass
class Shares(pregel.Program[tuple[Fraction, time], Fraction]):
    rate: Fraction
    opening: time

    def initial_value(self, vertex):
        return Fraction(vertex.id, 6), max(self.opening, time(vertex.id))

    def compute(self, vertex, messages):
        vertex.value = vertex.value[0] + sum(messages), vertex.value[1]
        if vertex.superstep < 3 and vertex.value[0] > 0.5:
            vertex.send_to_neighbors(vertex.value[0] * self.rate)
        vertex.vote_to_halt()


def test_fractions_and_times_are_values_messages_and_fields():
    assert_as_interpreted(Shares(Fraction(2, 3), time(9, 30)))


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1 + Fraction(1, 3**30), 1 + Fraction(1, 2**70)])
def test_a_fraction_beyond_64_bits_is_left_to_the_interpreter(rate):
    program = Shares(rate, time(9))
    with pytest.warns(pregel.CompileWarning):
        found = pregel.run(program, GRAPH).to_dict()
    assert same(found, pregel.run(program, GRAPH, compile=False).to_dict())


class Applying(pregel.Program):
    def __init__(self, function):
        self.function = function

    def compute(self, vertex, messages):
        vertex.value = self.function(vertex.id)
        vertex.vote_to_halt()


class Row(NamedTuple):
    name: str
    size: int


@dataclass
class Item:
    size: int
    name: str
    kept: bool = False


def best_few(n):
    return heapq.nsmallest(n - 2, range(200), key=lambda x: x * n % 13), heapq.nlargest(3, [n, 5, 7, 1])


def records(n):
    return Row(**asdict(Pair(f"{n}", n))), Item(**Row("a", n)._asdict(), kept=n > 3)


@dataclass
class Pair:
    name: str
    size: int


def guessed_results(n):
    packed = base64.b64encode(zlib.compress(struct.pack("<id", n, n / 3))).decode()
    unpacked = struct.unpack("<id", zlib.decompress(base64.b64decode(packed)))
    return unpacked, statistics.NormalDist().inv_cdf(n / 30), parse_qs(f"a={n}&a=b")


def documents(n):
    document = json.loads(f'{{"id": {n}, "tags": ["a", "b"], "parts": [{{"w": 0.5}}, {{"w": 2, "x": null}}]}}')
    try:
        json.loads("[" * (n % 2) + "1")
    except ValueError:
        document["tags"].append("odd")
    weight = sum(part["w"] * 2 for part in document["parts"]) - document["id"]
    return weight, ",".join(document["tags"]), len(document.get("absent", [])), str(document["parts"])


def weeks(n):
    days = [date(2000 + n, 12, 27) + timedelta(step) for step in range(10)]
    year, week, _ = days[5].isocalendar()
    moment = datetime.combine(days[0], datetime(2001, 1, 1, n, n, tzinfo=UTC).time())
    return [tuple(day.isocalendar()) for day in days], year, week, str(days[0].isocalendar()), moment


def large_arrays(n):
    size = 5 * n
    matrix = np.sin(np.arange(size * size).reshape(size, size)) + size * np.eye(size)
    solution = np.linalg.solve(matrix, matrix[0])
    mean = np.average(matrix, axis=0, weights=np.arange(size))
    return (matrix @ matrix.T)[1], matrix @ solution, matrix.sum(), matrix.argmax(), np.sort(matrix.ravel())[:3], mean


@pytest.mark.parametrize(
    "function",
    [
        best_few,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (records, guessed_results, documents, weeks)),
    ],
)
def test_machine_code_gives_what_python_gives(function):
    assert_as_interpreted(Applying(function))


@pytest.mark.slow
def test_arrays_give_the_same_on_both_sides_of_the_size_at_which_numpy_is_called():
    assert_as_interpreted(Applying(large_arrays), 1e-9)
