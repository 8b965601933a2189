"""The five who matter most in each community at the core of a network. No edge passes through the driver.

Run it as: python examples/community_leaders.py EDGES PEOPLE OUTPUT, where PEOPLE has the columns id and name.
"""

import sys

import pregel_dataflow as pregel
from pregel_dataflow import algorithms


def leaders(graph, ranking=None, grouping=None):
    components = algorithms.connected_components(graph)
    [(largest, _)] = graph.contract(components).vertices.top(1).to_list()
    giant = graph.with_values(components).subgraph(lambda vertex: vertex.value == largest)
    core = giant.with_values(algorithms.core_number(giant, cutoff=3)).subgraph(lambda vertex: vertex.value >= 3)
    ranks = algorithms.pagerank(core, **ranking or {}).rename("rank")
    communities = algorithms.label_propagation(core, **grouping or {}).rename("community")
    return ranks.join(communities).top(5, "rank", per="community").with_input("name")


if __name__ == "__main__":
    edges, people, output = sys.argv[1:]
    with pregel.read_graph(edges, people) as graph:
        leaders(graph).write(output)
