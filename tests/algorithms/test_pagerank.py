import math

import networkx as nx
import pytest
from algorithm_samples import each_way, each_way_of_an_option, samples

import pregel_dataflow as pregel
from pregel_dataflow.algorithms import pagerank

EXACT = {"tol": 1e-13, "max_iter": 1000}


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        ([("a", "b")], {}, (0.259740, 0.480519, 0.259740)),
        ([("a", "b")], {"personalization": {"a": 1}}, (0.540541, 0.459459, 0)),
        ([("a", "b", 3), ("a", "c"), ("b", "a"), ("c", "a")], {"weighted": True}, (0.486486, 0.360135, 0.153378)),
    ],
)
def test_known_ranks(edges, options, expected):
    ranks = pagerank(pregel.Graph(edges, ["a", "b", "c"]), compile=False, **options).to_dict()
    assert tuple(ranks.values()) == pytest.approx(expected, abs=1e-6)


@each_way
def test_agrees_with_networkx(id_type, compile):
    for _, sample in samples(id_type, 4):
        ranks = pagerank(sample.graph(), damping=0.7, compile=compile).to_dict()
        assert ranks == pytest.approx(nx.pagerank(sample.networkx(), 0.7, weight=None, **EXACT), abs=1e-7)
        assert math.fsum(ranks.values()) == pytest.approx(1, abs=1e-12)


@each_way_of_an_option
def test_all_options_together(id_type, compile):
    for rng, sample in samples(id_type, 4):
        jumps = {id: rng.randrange(1, 5) for id in rng.sample(sample.ids, 5)}
        graph = sample.graph({id: rng.random() for id in sample.ids[::2]})
        options = {"weighted": True, "personalization": jumps, "warm_start": True, "tolerance": 1e-7, "iterations": 99}
        result = pagerank(graph, damping=0.6, compile=compile, **options)
        assert result.converged
        assert result.to_dict() == pytest.approx(nx.pagerank(sample.networkx(), 0.6, jumps, **EXACT), abs=1e-6)


def test_a_warm_start_at_any_scale_has_nothing_left_to_do():
    _, sample = next(samples(int))
    ranks = nx.pagerank(sample.networkx(), weight=None, **EXACT)
    result = pagerank(sample.graph({id: 50 * rank for id, rank in ranks.items()}), warm_start=True, compile=False)
    assert result.supersteps <= 4
    assert result.to_dict() == pytest.approx(ranks)


def test_a_cap_that_comes_before_the_tolerance_warns():
    graph = pregel.Graph([("a", "b"), ("b", "c")])
    with pytest.warns(pregel.ConvergenceWarning, match="iterations=2"):
        result = pagerank(graph, iterations=2, tolerance=1e-9)
    assert not result.converged
    assert result.to_dict() == pagerank(graph, iterations=2).to_dict()


def test_fixed_iterations_take_one_superstep_more():
    assert pagerank(pregel.Graph([("a", "b")]), iterations=20).supersteps == 21


@pytest.mark.parametrize(
    ("weight", "start", "options", "cause"),
    [
        (1, 1, {"damping": 1.5}, "damping must be a number from 0 to 1"),
        (1, 1, {"damping": 1}, "give iterations"),
        (1, 1, {"iterations": 0}, "iterations must be"),
        (1, 1, {"personalization": {"a": 1, "z": 1}}, "personalization names 'z'"),
        (1, 1, {"personalization": {"a": 0}}, "sum above 0"),
        (-1, 1, {"weighted": True}, "from 'a' to 'b' has the weight -1"),
        (None, 1, {"weighted": True}, "from 'a' to 'b' has a null weight"),
        (1, -2, {"warm_start": True}, "'a' has -2"),
        (1, 0, {"warm_start": True}, "all are 0"),
    ],
)
def test_refusals(weight, start, options, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        pagerank(pregel.Graph([("a", "b", weight)], [("a", start), ("b", 0)]), compile=False, **options)
