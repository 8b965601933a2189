"""Where Python shares an object or does a thing late, machine code follows, or leaves it to the interpreter."""

import functools
import itertools
import random
import statistics
import warnings
from dataclasses import dataclass

import pytest

import pregel_dataflow as pregel


@dataclass(frozen=True, order=True)
class Job:
    priority: int


@dataclass(frozen=True, eq=False)
class Named(Job):
    name: str


class Wider(Job):
    def __init__(self, priority):
        super().__init__(priority)
        self.twice = 2 * priority


@dataclass
class Clamped:
    size: int

    def __setattr__(self, name, value):
        object.__setattr__(self, name, max(value, 2))

    @functools.cached_property
    def first_size(self):
        return self.size


IDLE = Job(0)
JOBS = {1: IDLE}


@functools.cache
def shared_list(n):
    return [n]


def dataclass_methods(one):
    return Named(one, "b") > Named(one, "a"), Named(one, "b") == Named(one, "a"), Wider(one).twice, Clamped(one).size


def iterators(one):
    items, counts = [1, 2], {1: 2, 3: 4}
    backwards, pairs = reversed(items), []
    items.append(one)
    for pair in zip(counts, (n * one for n in counts.values()), (n for n in items), strict=False):
        pairs.append(pair)
    return list(backwards), pairs


def next_after_a_change(one):
    seen = set()
    fresh = (n for n in [one, one, 2] if n not in seen)
    seen.add(next(fresh))
    return next(fresh)


def next_after_an_assignment(one):
    limit = 0
    above = (n for n in range(10) if n > limit)
    limit = next(above) + 4 * one
    return next(above)


def next_before_an_error(one):
    shares = (10 // n for n in [one, 0])
    try:
        return next(shares)
    except ZeroDivisionError:
        return -1


def next_of_a_generator_that_counts(one):
    return next(steps := ((count := n) for n in [one, 2])), count, list(steps)


def next_of_a_generator_that_draws(one):
    draws = random.Random(one)
    noise = (draws.gauss(0, 1) for _ in range(3))
    return next(noise), draws.gauss(0, 1)


def groups_of_a_growing_list(one):
    items, count = [one, 2], 0
    for key, _ in itertools.groupby(items):
        count += 1
        if key == one:
            items.append(3)
    return count


def one_object_in_two_globals(one):
    return JOBS[one] is IDLE


def a_cached_property(one):
    clamped = Clamped(one)
    clamped.size += clamped.first_size
    return clamped.first_size


def a_cached_list(one):
    shared_list(one).clear()
    return len(shared_list(one))


def an_item_from_python(one):
    rows = [[1], [2], [3]]
    statistics.median_low(rows).append(one)
    return rows


def run_of(function, compile):
    class Calls(pregel.Program[str, int]):
        def compute(self, vertex, messages):
            vertex.value = str(function(vertex.id))
            vertex.vote_to_halt()

    return pregel.run(Calls(), pregel.Graph([], [1]), compile=compile, spot_check=False).to_dict()[1]


@pytest.mark.parametrize("function", [dataclass_methods, iterators])
def test_what_machine_code_follows(function):
    assert run_of(function, True) == str(function(1))


@pytest.mark.parametrize(
    "function",
    [
        *(next_after_a_change, next_after_an_assignment, next_before_an_error, groups_of_a_growing_list),
        *(next_of_a_generator_that_counts, next_of_a_generator_that_draws),
        *(one_object_in_two_globals, a_cached_property, a_cached_list, an_item_from_python),
    ],
)
def test_what_it_leaves_to_the_interpreter(function):
    with warnings.catch_warnings(action="ignore", category=pregel.CompileWarning):
        assert run_of(function, "auto") == str(function(1))


class Grid(pregel.Program):
    def initial_value(self, vertex):
        return [[0]] * 2

    def compute(self, vertex, messages):
        vertex.value[0][0] = vertex.id
        vertex.vote_to_halt()


def test_a_value_of_no_declared_type_keeps_what_it_shares():
    with pytest.warns(pregel.CompileWarning):
        assert pregel.run(Grid(), pregel.Graph([], [7])).to_dict() == {7: [[7], [7]]}


def test_a_name_that_is_defined_later_is_noticed(monkeypatch):
    def bonus(one):
        return getattr(Job, "bonus", 0) + one

    class Bonus(pregel.Program[int, int]):
        def compute(self, vertex, messages):
            vertex.value = bonus(vertex.id) + LATER  # noqa: F821
            vertex.vote_to_halt()

    graph = pregel.Graph([], [1])
    with pytest.raises(pregel.ProgramError, match="NameError"):
        pregel.run(Bonus(), graph, compile=True)
    monkeypatch.setitem(globals(), "LATER", 10)
    assert pregel.run(Bonus(), graph, compile=True, spot_check=False).to_dict() == {1: 11}
    monkeypatch.setattr(Job, "bonus", 100, raising=False)
    assert pregel.run(Bonus(), graph, compile=True, spot_check=False).to_dict() == {1: 111}
