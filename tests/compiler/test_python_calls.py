"""Calls from machine code through Python. The expected values are CPython's."""

import cmath
import enum
import gc
import hashlib
import inspect
import json
import math
import os
import re
import statistics
import subprocess
import sys
import urllib.parse
import uuid
import zlib
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest

import pregel_dataflow as pregel
from pregel_dataflow.kernel.choice import choose_executor
from pregel_dataflow.model.binding import bind
from pregel_dataflow.testing import explain

GRAPH = pregel.Graph([(id, id + 1) for id in range(1, 40)], partitions=2)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Point(NamedTuple):
    x: int
    y: float


@dataclass
class Box:
    items: list


class Arguments(pregel.Program[str, int]):
    def compute(self, vertex, messages):
        n = vertex.id
        numbers = n, n / 3, n > 2, n * 2**62 % 2**100, complex(n, -n), np.float32(n / 3), np.uint64(n), Decimal(-n) / 8
        times = date(2000 + n, 2, 3), datetime(2001, 2, 3, 4, 5, n, n, UTC), timedelta(-n, n, n)
        others = f"é{n}", str(n).encode(), Colour(n % 2 + 1), Point(n, 0.5), Box([n]), range(n), None if n % 2 else n
        held = {n: [n]}, {n, 8}, deque([n], 2), Counter([n, n]), defaultdict(list, {n: [n]}), {n: 1}.items()
        arrays = np.arange(4).reshape(2, 2).T * n, np.ones(2, np.float32) / n, np.arange(3) > 1
        vertex.value = ascii((numbers, times, others, held, arrays))
        vertex.vote_to_halt()


class Results(pregel.Program[str, int]):
    def compute(self, vertex, messages):
        n, text = vertex.id, f"a{vertex.id}=é b=2"
        texts = re.findall(r"(\w+)=(\w)", text), re.split("(=)| ", text), re.match(r"(?P<key>\w+)", text).groupdict()
        numbers = (
            Decimal(n).sqrt(),
            cmath.log(complex(n, 1)),
            statistics.quantiles([1.0, n, 3.0]),
            math.factorial(n) % 7,
        )
        others = (
            urllib.parse.urlsplit(f"http://h/{n}").path,
            zlib.compress(text.encode()),
            uuid.uuid5(uuid.NAMESPACE_DNS, text).hex,
        )
        times = date.fromisocalendar(2027, n, 1), datetime.strptime(f"{n} Jan 2027", "%j %b %Y")
        arrays = np.diag(np.arange(2) * n), np.trace(np.eye(2) / n), np.isin(np.arange(3), [n])
        vertex.value = ascii((texts, numbers, others, times, arrays))
        vertex.vote_to_halt()


@pytest.mark.parametrize("program", [Arguments(), Results()])
def test_each_type_crosses_to_python_and_back(program):
    assert pregel.run(program, GRAPH, compile=True).to_dict() == pregel.run(program, GRAPH, compile=False).to_dict()


@dataclass(frozen=True)
class Repeating(pregel.Program[float, int]):
    name: str
    level: float
    vocabulary: list

    def compute(self, vertex, messages):
        counted(self.name, self.level + 1)
        counted(self.vocabulary)
        counted(f"{vertex.id:04}")  # each of these lies at the same address
        digest = hashlib.md5(self.name.encode())
        digest.update(b"x")
        vertex.value = statistics.NormalDist(vertex.id % 2).cdf(self.level) + digest.digest()[0]
        vertex.value += len(json.dumps([vertex.id, self.vocabulary])) + bool(
            re.compile(self.name).search(str(vertex.id))
        )
        vertex.vote_to_halt()


CALLS = []
counted = None


def test_a_call_is_not_repeated_with_the_same_arguments(monkeypatch):
    def count(*arguments):
        CALLS.append(arguments)
        return 0

    count.__module__ = "numpy"  # so it counts as a pure function of a library's
    monkeypatch.setitem(globals(), "counted", count)
    program, graph = Repeating("3", 0.25, list(range(100))), pregel.Graph([(id, id + 1) for id in range(30)])
    expected = pregel.run(program, graph, compile=False).to_dict()
    pregel.run(program, graph, compile=True)
    CALLS.clear()
    assert pregel.run(program, graph, compile=True, spot_check=False).to_dict() == expected
    assert [("3", 1.25), (program.vocabulary,), *((f"{id:04}",) for id in range(31))] == CALLS


@dataclass(frozen=True)
class LongTexts(pregel.Program[str, int]):
    text: str

    def compute(self, vertex, messages):
        made, other = f"é{vertex.id:03} " * 200, f"{vertex.id:03}é " * 200
        texts = self.text, made, made, other, made, self.text, made[1:], made[:-1]
        sums = [zlib.crc32(re.sub(" ", "", text).encode()) for text in texts]
        same = sum(made[at] == other[at] == self.text[at] for at in range(len(made)))
        vertex.value = f"{sums} {same} {slice(self.text, str(vertex.id))!a:.2000}"
        vertex.vote_to_halt()


def test_a_text_is_not_taken_for_an_earlier_one_at_its_address():
    compiled, interpreted = (pregel.run(LongTexts("aé0  " * 200), GRAPH, compile=mode) for mode in (True, False))
    assert compiled.to_dict() == interpreted.to_dict()


class Sampling(pregel.Program[float, int]):
    def compute(self, vertex, messages):
        vertex.value = statistics.NormalDist().samples(1)[0]


def test_a_random_sample_is_no_pure_call():
    assert "samples does not compile" in str(explain(Sampling(), GRAPH))


class Failing(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        for turn in range(200):
            try:
                vertex.value += len(re.match(r"\d*[05]$", str(turn))[0]) + int(str(turn % 9), 5)
            except (TypeError, ValueError):
                vertex.value += 1
        vertex.value += zlib.crc32(bytes([vertex.id + 250])) if vertex.superstep else 0
        if not self.fails:
            vertex.vote_to_halt()


def test_calls_leak_no_objects_whether_they_succeed_or_raise():
    program = Failing()

    def blocks_after_runs():
        program.fails = False
        assert pregel.run(program, GRAPH, compile=True).to_dict() == pregel.run(program, GRAPH, compile=False).to_dict()
        program.fails = True
        with pytest.raises(pregel.ProgramError, match="bytes must be in range"):
            pregel.run(program, GRAPH, compile=True)
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after_runs()
    assert blocks_after_runs() - before < 1000  # a run makes over 16,000 calls


class Mixed(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        text = f"{vertex.id:04}".rpartition("0")[2]
        vertex.value = zlib.crc32(text.encode())
        vertex.value += len(text.upper())
        vertex.vote_to_halt()


def test_explain_lists_the_calls_through_python():
    explanation, first = explain(Mixed(), GRAPH), inspect.getsourcelines(Mixed)[1]
    assert explanation == []
    found = [(call.line - first, call.function, call.always) for call in explanation.python_calls]
    assert found == [(3, "zlib.crc32", True), (4, "str.upper", False)]
    assert "zlib.crc32 is called through Python\n    vertex.value = zlib" in str(explanation)


@pytest.mark.slow
def test_a_worker_loads_machine_code_without_the_compiler():
    executor = choose_executor(bind(Results(), GRAPH._types), True, 0, spot_check=True).executor
    script = """import pickle, sys, pregel_dataflow.worker.worker, pregel_dataflow.cluster.rdd.tasks
executor = pickle.load(sys.stdin.buffer)
executor.native._call("compute")
print([name for name in sys.modules if "compiler.library" in name or name.endswith("compiler.flow")])"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=cloudpickle.dumps(executor), env=environment
    )
    assert printed.strip() == b"[]"
