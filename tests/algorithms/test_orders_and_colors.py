import ast
import re

import networkx as nx
import pytest
from algorithm_samples import each_way_of_an_option, samples

import pregel_dataflow as pregel
from pregel_dataflow import algorithms


@each_way_of_an_option
def test_levels_or_a_cycle(id_type, compile):
    for _, sample in samples(id_type):
        sample = sample._replace(directed=True)
        for cyclic in (sample, sample._replace(edges=[edge for edge in sample.edges if edge[0] != edge[1]])):
            if not nx.is_directed_acyclic_graph(cyclic.networkx()):
                with pytest.raises(pregel.GraphError, match="cycle") as raised:
                    algorithms.topological_levels(cyclic.graph(), compile=compile)
                cycle = [ast.literal_eval(id) for id in re.search("such as (.*)", str(raised.value))[1].split(" -> ")]
                assert nx.is_path(cyclic.networkx(), cycle)
                assert len(cycle) - 1 == len(set(cycle)) and cycle[0] == cycle[-1]
        acyclic = sample._replace(edges=[edge for edge in sample.edges if edge[0] < edge[1]])
        expected = {id: level for level, ids in enumerate(nx.topological_generations(acyclic.networkx())) for id in ids}
        assert algorithms.topological_levels(acyclic.graph(), compile=compile).to_dict() == expected


@each_way_of_an_option
def test_colors_and_independent_sets_are_valid_whatever_the_blocks(id_type, compile):
    def found(algorithm):
        answer, other = (algorithm(sample._replace(partitions=n).graph(), compile=compile).to_dict() for n in (1, 3))
        assert answer == other
        return answer

    for _, sample in samples(id_type):
        network, colors = sample.simple(), found(algorithms.graph_coloring)
        for id, color in colors.items():
            around = {colors[other] for other in network[id]}
            assert color not in around and around >= set(range(color))
        members = [id for id, member in found(algorithms.maximal_independent_set).items() if member]
        assert nx.is_dominating_set(network, members) and not network.subgraph(members).edges


@pytest.mark.parametrize("algorithm", [algorithms.graph_coloring, algorithms.maximal_independent_set])
def test_a_chain_takes_few_supersteps(algorithm):
    assert algorithm(pregel.Graph([(n, n + 1) for n in range(2000)]), compile=False).supersteps < 20
