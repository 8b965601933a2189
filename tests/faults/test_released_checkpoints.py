"""The checkpoints that each release wrote of each built-in algorithm lead to the undisturbed answer."""

import tarfile
import warnings
from pathlib import Path

import pytest
from released_calls import CALLS, GRAPHS, call

import pregel_dataflow as pregel
from pregel_dataflow import algorithms

ARCHIVES = Path(__file__).with_name("released")
REVISED_SINCE_BOTH = {
    "bridges",
    "clustering_coefficient",
    "cycles",
    "node_similarity",
    "minimum_spanning_forest",
    "triangle_count",
}
NOT_YET_RELEASED = {"link_scores", "maximum_flow", "track_components"}
STARTS_AFRESH = {
    "fb78806": {"semi_clustering", "shortest_paths-paths", "shortest_paths-signed", "label_propagation-synchronous"},
    "88a5828": {
        "eigenvector_centrality",
        "hits",
        "katz_centrality",
        "semi_clustering",
        "label_propagation-synchronous",
    },
}


def titles_in(release):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as tar:
        return sorted({name.partition("/")[0] for name in tar.getnames()})


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    for release in STARTS_AFRESH:
        with tarfile.open(ARCHIVES / f"{release}.tar.xz") as tar:
            tar.extractall(root / release, filter="data")
    return root


def answer(result):
    result = getattr(result, "result", result)  # modularity gives a number
    values = {id: x.tolist() if hasattr(x, "tolist") else x for id, x in result.to_dict().items()}
    return values, sorted(result.emitted.to_list())


@pytest.mark.parametrize(("release", "title"), [(x, title) for x in STARTS_AFRESH for title in titles_in(x)])
@pytest.mark.slow
def test_a_resume_gives_the_undisturbed_answer(unpacked, release, title):
    undisturbed = call(title, progress=(all_steps := []).append)
    for folder in (unpacked / release / title).iterdir():
        with warnings.catch_warnings(record=True, action="always") as warned:
            resumed = call(title, checkpoint_dir=folder, resume=True, progress=(steps := []).append)
        assert answer(resumed) == answer(undisturbed)
        if title in STARTS_AFRESH[release] | REVISED_SINCE_BOTH:
            assert ["starts afresh" in str(warning.message) for warning in warned] == [True]
        else:
            assert not warned
            assert len(steps) < len(all_steps) or folder.name == str(len(all_steps))


def test_no_algorithm_is_left_out():
    """An algorithm of a single superstep has no checkpoint."""
    assert {name for name, *_ in CALLS.values()} == set(algorithms.__all__)
    assert set(CALLS) - set(titles_in("88a5828")) <= {"degrees", *NOT_YET_RELEASED}


def test_an_outdated_checkpoint_of_another_call_is_not_discarded(tmp_path):
    with tarfile.open(ARCHIVES / "fb78806.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    options = {"checkpoint_dir": tmp_path / "shortest_paths-paths" / "1", "resume": True, "paths": True}
    before = sorted(tmp_path.rglob("*"))
    for graph, source, cause in (("directed", 2, "parameter 'sources'"), ("acyclic", 1, "the graph's edges")):
        with pytest.raises(pregel.CheckpointError, match=cause):
            algorithms.shortest_paths(GRAPHS[graph](), source, compile=False, **options)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_later_phase_that_an_earlier_release_ran_with_another_program_starts_afresh(tmp_path):
    graph = pregel.Graph([(1, 2), (2, 3), (3, 1), (3, 4)])
    with pytest.warns(pregel.ConvergenceWarning):
        algorithms.pagerank(graph, compile=False, max_supersteps=2, checkpoint_dir=tmp_path / "pregel-phase-0002")
    with pytest.warns(pregel.CheckpointWarning, match="starts afresh"):
        result = algorithms.triangle_count(graph, compile=False, checkpoint_dir=tmp_path, resume=True)
    assert result.to_dict() == {1: 1, 2: 1, 3: 1, 4: 0}
