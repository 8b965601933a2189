import decimal
import inspect
import math
import random
from typing import NamedTuple

import numpy as np
import pytest
from programs import ShortestPaths

import pregel_dataflow as pregel
from pregel_dataflow.compiler import registry
from pregel_dataflow.compiler.library.machine import c_call
from pregel_dataflow.kernel.interpreter import Interpreter
from pregel_dataflow.kernel.native import analysis
from pregel_dataflow.testing import explain

GRAPH = pregel.Graph([(1, 2, 1.0)])


class Backwards(NamedTuple):
    number: int

    def __lt__(self, other):
        return self.number > other.number


class Unread(NamedTuple):
    n: int
    odd: object


def factorial(n):
    return n * factorial(n - 1) if n else 1


def cell(statement, **names):
    """A program as a notebook defines it: in no module or file."""
    source = (
        "class Cell(pregel.Program[int, int]):\n"
        "    def compute(self, vertex, messages):\n"
        "        vertex.vote_to_halt()\n"
        f"        {statement}\n"
    )
    scope = {"__name__": "__main__", "pregel": pregel, **names}
    exec(compile(source, "<cell>", "exec"), scope)
    return scope["Cell"]()


@pytest.mark.parametrize(
    ("statement", "value"),
    [
        ("vertex.value = int(random.random() < 2)", 1),
        ("vertex.value = random.randint(1, 1)", 1),
        ("vertex.value = int(np.random.normal(vertex.id, 0))", 1),
        ("vertex.value = factorial(vertex.id + 2)", 6),
        ("vertex.value = len(bytearray(vertex.id))", 1),
        ("vertex.value = len(lookup(**{'a': vertex.id}))", 1),
    ],
)
def test_what_cannot_compile_runs_interpreted_with_one_warning_that_names_the_line(statement, value):
    program = cell(statement, random=random, np=np, factorial=factorial, lookup=dict)
    with pytest.warns(pregel.CompileWarning, match=r"Cell runs interpreted: \S+, line \d+: .+; .+") as caught:
        result = pregel.run(program, GRAPH)
    assert (len(caught), result.compiled, result.to_dict()[1]) == (1, False, value)


@pytest.mark.parametrize(
    ("statement", "value"),
    [
        ("vertex.value = len(str(vertex.id * 10)) + int(round(2.675 * vertex.id, 2) * 100)", 269),
        ("vertex.value = int(Backwards(5) < Backwards(vertex.id)) + lookup[vertex.id]", 11),
        ("vertex.value = any(x > vertex.id for x in [0, 5][1:]) + len(tuple(x for x in f'{vertex.id!r}ab'))", 4),
        ("assert vertex.id; vertex.value = max(*[vertex.id, 7]) + (not not vertex.id * 5)", 8),
        ("vertex.value = math.lcm(*[vertex.id, 4, 6])", 12),
        ("x = [0]; x += [vertex.id / 2]; vertex.value = (y := 3) if vertex.id else y + int(2 * x[1])", 3),
    ],
)
def test_code_compiles_without_its_source(statement, value):
    program = cell(statement, Backwards=Backwards, math=math, lookup={1: 10, 2: 20})
    assert pregel.run(program, GRAPH, compile=True).to_dict()[1] == value


def test_compile_true_makes_that_an_error():
    with pytest.raises(pregel.CompileError, match="line 4: print does not compile"):
        pregel.run(cell("print(1)"), GRAPH, compile=True)


def test_changed_code_or_globals_compile_anew():
    for statement, step, value in (("vertex.id + step", 1, 3), ("vertex.id + step", 5, 7), ("vertex.id - step", 5, -3)):
        assert pregel.run(cell(f"vertex.value = {statement}", step=step), GRAPH, compile=True).to_dict()[2] == value


class Chatty(pregel.Program[int, int]):
    def initial_value(self, vertex):
        return random.randrange(1) + vertex.id

    def combiner(self, a, b):
        print(end="")
        return a + b

    def compute(self, vertex, messages):
        vertex.value += sum(messages)
        if not vertex.superstep:
            vertex.send(2, 10)
        vertex.vote_to_halt()


def test_the_parts_of_a_program_compile_apart(monkeypatch):
    monkeypatch.setattr(Interpreter, "_compute", None)
    with pytest.warns(pregel.CompileWarning, match="combiner and initial_value of Chatty"):
        assert pregel.run(Chatty(), GRAPH, spot_check=False).to_dict() == {1: 1, 2: 22}


def test_explain_lists_every_obstacle_with_its_line():
    first = inspect.getsourcelines(Chatty)[1]
    found = [(each.file, each.line - first, each.reason.split()[0]) for each in explain(Chatty(), GRAPH)]
    assert found == [(__file__, 2, "random.randrange"), (__file__, 5, "print")]
    assert len(explain(cell("print(1); vertex.value = random.random()", random=random), GRAPH)) == 2
    assert explain(ShortestPaths(1), GRAPH) == []


def test_a_column_or_a_field_that_is_never_read_stops_nothing():
    program = cell("vertex.value = sum(edge.value.n for edge in vertex.edges)")
    program.zone = bytearray(1)
    graph = pregel.Graph([(1, 2, Unread(5, range(1))), (1, 1, Unread(2, [range(1)]))])
    assert pregel.run(program, graph, compile=True).to_dict() == {1: 7, 2: 0}


def test_a_helper_with_numbas_decorator_compiles():
    numba = pytest.importorskip("numba")
    program = cell("vertex.value = double(vertex.id)", double=numba.njit(lambda x: 2 * x))
    assert pregel.run(program, GRAPH, compile=True).to_dict() == {1: 2, 2: 4}


def test_machine_code_that_cannot_be_linked_is_not_run(monkeypatch):
    monkeypatch.setitem(registry.STAND_INS, math.cbrt, lambda x: c_call("no_such_function", float, x))
    with pytest.warns(pregel.CompileWarning, match="this process lacks"):
        assert pregel.run(cell("vertex.value = int(cbrt(8.0 * vertex.id))", cbrt=math.cbrt), GRAPH).to_dict()[1] == 2


def test_a_number_that_is_made_anew_for_each_reading_is_no_change(monkeypatch):
    program = cell("vertex.value = int(exact.add(1, 2))", exact=decimal.Context(prec=decimal.MAX_PREC))
    assert pregel.run(program, GRAPH, compile=True).to_dict()[1] == 3
    monkeypatch.setattr(analysis, "compile_parts", None)
    assert pregel.run(program, GRAPH, compile=True).to_dict()[1] == 3
