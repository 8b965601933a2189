"""The engine's choice between machine code and the interpreter, and the time by line."""

import inspect
from dataclasses import dataclass

import pytest

import pregel_dataflow as pregel
from pregel_dataflow.kernel.native import executor, race

GRAPH = pregel.Graph([(id, (7 * id + 1) % 3000) for id in range(3000)])


class Halving(pregel.Program[float, float]):
    combiner = pregel.Sum
    aggregators = {"total": pregel.Aggregator(pregel.Sum, float, sticky=True)}

    def compute(self, vertex, messages):
        vertex.value = sum(messages) / 3 + vertex.id
        vertex.aggregate("total", vertex.value / 7)
        if vertex.superstep < 5:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


@pytest.fixture
def timings(monkeypatch):
    """Makes machine code pause as if it were slow, and gives the nanoseconds that each executor is to have taken."""
    taken, ran = {"compute": 0, "compute_natively": 0, "samples": []}, executor._ran

    def pausing(call, notes):
        frame, f = call.frame, executor.f
        if frame[f.ROW] or not 0 < frame[f.SLOWEST_PACE] < 10**6:
            return ran(call, notes)
        frame[f.MOST_LOGGED] = -1
        succeeded = ran(call, notes)
        frame[f.PACE] = 10**6
        return succeeded

    def nanoseconds(compute, work):
        compute(work)
        taken["samples"].append(work.stage.superstep)
        return taken[compute.__name__] * len(work.vertices)

    monkeypatch.setattr(executor, "_ran", pausing)
    monkeypatch.setattr(race, "_nanoseconds", nanoseconds)
    return taken


def outcome(**options):
    result = pregel.run(Halving(), GRAPH, **options)
    return result.compiled, result.to_dict(), result.aggregated


def test_the_interpreter_takes_over_where_it_is_faster(timings):
    timings.update(compute=10**5, compute_natively=10**6)
    with pytest.warns(pregel.CompileWarning, match="machine code took 10.0 times as long in superstep 0"):
        assert outcome() == outcome(compile=False)
    assert set(timings["samples"]) == {0, 1, 2, 3}
    assert outcome(compile=True) == (True, *outcome(compile=False)[1:])


def test_machine_code_that_has_won_goes_on_without_another_race(timings):
    timings.update(compute=10**7, compute_natively=10**6)
    assert outcome() == (True, *outcome(compile=False)[1:])
    assert timings["samples"] == [0]


def collatz_steps(number):
    steps = 0
    while number > 1:
        number, steps = (number // 2, 3 * number + 1)[number % 2], steps + 1
    return steps


@dataclass(frozen=True)
class Busy(pregel.Program[int, int]):
    numbers: int

    def compute(self, vertex, messages):
        vertex.value = sum(map(collatz_steps, range(self.numbers)))
        vertex.vote_to_halt()


@pytest.mark.parametrize(
    ("compile", "numbers", "runner"),
    [(True, 100_000, "local"), (False, 4000, "local"), pytest.param(True, 100_000, "spark", marks=pytest.mark.slow)],
)
def test_a_profile_names_the_lines_that_do_all_the_work(compile, numbers, runner, tmp_path, request):
    if runner == "spark":
        request.getfixturevalue("spark")
    with pregel.Graph([(1, 2), (3, 4)], partitions=2) as graph:
        result = pregel.run(Busy(numbers), graph, compile=compile, profile=True, runner=runner, spot_check=False)
        lines, first = inspect.getsourcelines(collatz_steps)
        slowest = result.stats.profile[0]
        assert result.compiled == compile
        assert slowest.file == __file__
        assert slowest.text == lines[slowest.line - first].strip()
        result.save_report(tmp_path / "run.html")
        assert f"test_race_and_profile.py:{slowest.line}" in (tmp_path / "run.html").read_text()


def test_a_run_has_no_profile_unless_asked():
    assert pregel.run(Busy(1), GRAPH, compile=False).stats.profile is None
