"""`pregel info`."""

from __future__ import annotations

import click

from pregel_dataflow.cli.inputs import GraphInput, input_options


@click.command(short_help="Show how a file is understood, and count what it holds.")
@input_options
def info(graph_input: GraphInput) -> None:
    """Show how EDGES is understood, and count its vertices, edges, loops and repeats."""
    from pregel_dataflow.cli import summary
    from pregel_dataflow.cli.profile import profile

    graph, sources = graph_input.read()
    with graph:
        click.echo(summary.of_graph(sources, graph, *profile(graph)))
