import random
from typing import NamedTuple

import pytest
from programs import ShortestPaths

import pregel_dataflow as pregel
from pregel_dataflow.kernel.compiler import build
from pregel_dataflow.kernel.native import machine_code

GRAPH = pregel.Graph([(1, 2, 1.0)])


class Backwards(NamedTuple):
    number: int

    def __lt__(self, other):
        return self.number > other.number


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
        ("vertex.value = len(str(vertex.id * 10))", 2),
        ("vertex.value = int(random.random() < 2)", 1),
        ("vertex.value = ~(vertex.id > 0) if vertex.id < 0 else 4", 4),
        ("vertex.value = int(round(2.675 * vertex.id, 2) * 100)", 267),
        ("vertex.value = int(Backwards(5) < Backwards(vertex.id))", 1),
        ("vertex.value = lookup[vertex.id]", 10),
        ("vertex.value = int(vertex.id / 2 + 1 in {1, vertex.id})", 0),
        ("x = [0]; x += [vertex.id / 2]; vertex.value = int(2 * x[1])", 1),
        ("x = [False]; x[0] = vertex.id + 4; vertex.value = x[0] + 0", 5),
        ("vertex.value = (x := 3) if vertex.id else x", 3),
    ],
)
def test_what_cannot_compile_runs_interpreted_with_one_warning_that_names_the_line(statement, value):
    program = cell(statement, random=random, Backwards=Backwards, lookup={1: 10, 2: 20})
    with pytest.warns(pregel.CompileWarning, match=r"Cell runs interpreted: .*<cell>, line 4: \w* ?\S") as caught:
        result = pregel.run(program, GRAPH)
    assert (len(caught), result.compiled, result.to_dict()[1]) == (1, False, value)


def test_compile_true_makes_that_an_error():
    with pytest.raises(pregel.CompileError, match="line 4: print does not compile"):
        pregel.run(cell("print(1)"), GRAPH, compile=True)


def test_changed_code_or_globals_compile_anew():
    for statement, step, value in (("vertex.id + step", 1, 3), ("vertex.id + step", 5, 7), ("vertex.id - step", 5, -3)):
        assert pregel.run(cell(f"vertex.value = {statement}", step=step), GRAPH, compile=True).to_dict()[2] == value


def test_neither_a_parameter_nor_a_new_process_compiles_anew(monkeypatch):
    assert pregel.run(ShortestPaths(1), GRAPH, compile=True).to_dict()[2] == 1
    monkeypatch.setattr(build, "build", None)
    monkeypatch.setattr(machine_code, "_compiled", {})
    assert pregel.run(ShortestPaths(2), GRAPH, compile=True).to_dict()[2] == 0


def test_an_unwritable_cache_does_no_harm(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PREGEL_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert pregel.run(cell("vertex.value = 12345"), GRAPH, compile=True).to_dict()[1] == 12345
