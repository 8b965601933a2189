import networkx as nx
import numpy as np
import pytest
from algorithm_samples import samples

import pregel_dataflow as pregel


class WeightedInDegree(pregel.BlockProgram[float, float]):
    combiner = pregel.Sum
    aggregators = {"edges": pregel.Aggregator(pregel.Sum, int)}

    def compute(self, block, messages):
        if block.superstep == 0:
            block.send_to_slots(block.slots, block.edge_values)
            block.aggregate("edges", len(block.slots))
        else:
            totals = np.bincount(messages.receivers, messages.values.to_numpy(), len(block.ids))
            block.values = totals / block.aggregated("edges")
        block.vote_to_halt()


class Hops(pregel.BlockProgram[int, int]):
    """Only the frontier is active, so a block is a part of a partition. A user's own combiner."""

    def combiner(self, a, b):
        return min(a, b)

    def initial_value(self, block):
        return [0 if value else block.num_vertices for value in block.values.to_pylist()]

    def compute(self, block, messages):
        old = block.values.to_numpy()
        new = old.copy()
        np.minimum.at(new, messages.receivers, messages.values.to_numpy())
        block.values = new
        sends = np.repeat(new < old if block.superstep else new == 0, np.diff(block.offsets))
        block.send(block.targets.take(block.slots[sends]), np.repeat(new + 1, np.diff(block.offsets))[sends])
        block.vote_to_halt(np.ones(len(new), bool))


@pytest.mark.parametrize("id_type", [int, str])
@pytest.mark.parametrize("combine_at", ["both", "sender", "receiver", "off"])
def test_block_programs_agree_with_networkx(id_type, combine_at):
    for _, sample in samples(id_type, 4):
        sample = sample._replace(directed=True)
        graph, source = sample.networkx(), sample.edges[0][0]
        degrees = {id: total / len(sample.edges) for id, total in graph.in_degree(weight="weight")}
        assert pregel.run(WeightedInDegree(), sample.graph(), combine_at=combine_at).to_dict() == degrees
        hops = dict.fromkeys(graph, len(graph)) | nx.single_source_shortest_path_length(graph, source)
        assert pregel.run(Hops(), sample.graph({source: True}), combine_at=combine_at).to_dict() == hops


def doing(action):
    class Act(pregel.BlockProgram[int, int]):
        combiner = pregel.Sum

        def compute(self, block, messages):
            if block.superstep == 0:
                action(block)
            block.vote_to_halt()

    return pregel.run(Act(), pregel.Graph([(1, 2)]))


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda block: setattr(block, "values", [1]), "expected 2 rows for the vertex values, got 1"),
        (lambda block: setattr(block, "values", np.array([0.5, 1])), "wrong type for the vertex values"),
        (lambda block: block.send(2, 1), "the ids must be a column"),
        (lambda block: block.send(["2"], [1]), "wrong type for the ids"),
        (lambda block: block.send([2], [None]), "wrong type for the messages"),
        (lambda block: block.send([2, 2], [2**62, 2**62]), "does not fit a 64-bit int"),
        (lambda block: block.send_to_slots([1], [1]), "among the block's 1 targets"),
        (lambda block: block.vote_to_halt([0, 1]), "one bool for each vertex"),
        (lambda block: block.slots.fill(0), "read-only"),
    ],
)
def test_mistakes_are_named(action, cause):
    with pytest.raises(pregel.ProgramError, match=cause):
        doing(action)


def test_a_message_creates_a_missing_vertex():
    assert doing(lambda block: block.send([7], [1])).to_dict() == {1: 0, 2: 0, 7: 0}
