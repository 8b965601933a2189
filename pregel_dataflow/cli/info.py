"""`pregel info`."""

from __future__ import annotations

import click

from pregel_dataflow.cli.inputs import GraphInput, input_options


@click.command(short_help="Show how a file is understood, and count what it holds.")
@input_options
def info(graph_input: GraphInput) -> None:
    """Show how EDGES is understood, and count its vertices, edges, loops and repeats."""
    from pregel_dataflow.api.reading import graph_of
    from pregel_dataflow.cli import summary
    from pregel_dataflow.io.profile import profile

    reading = graph_input.read()
    with graph_of(reading) as graph:
        click.echo(summary.of_graph(reading, graph.id_type, profile(reading, graph.id_type)))
