"""`pregel info`."""

from __future__ import annotations

import click

from pregel_dataflow.cli.inputs import GraphInput, input_options


@click.command(short_help="Show how a file is understood, and count what it holds.")
@input_options
def info(graph_input: GraphInput) -> None:
    """Show how EDGES is understood, count its vertices, edges, loops and repeats, and say what a run needs."""
    from pregel_dataflow.api.estimating import estimate
    from pregel_dataflow.cli import summary
    from pregel_dataflow.cli.profile import LikePageRank, profile

    graph, sources = graph_input.read()
    with graph:
        counts, largest = profile(graph)
        needs = estimate(LikePageRank(), graph, compile=False, runner=graph_input.runner())
        click.echo(summary.of_graph(sources, graph, counts, largest, needs))
