"""`pregel convert`."""

from __future__ import annotations

import click

from pregel_dataflow.cli.inputs import GraphInput, hubs_option, input_options
from pregel_dataflow.cli.run import overwrite_option


@click.command(short_help="Build a graph's blocks once, and save them for other commands to read.")
@input_options
@click.option("--output", "-o", required=True, metavar="FOLDER", help="Here, or a URL that Spark can write to.")
@click.option("--partitions", type=click.IntRange(1), metavar="N", help="The number of blocks.")
@hubs_option
@overwrite_option
def convert(
    graph_input: GraphInput, output: str, partitions: int | None, split_hubs: str | int, overwrite: bool
) -> None:
    """Build the graph in EDGES and save it. Every command takes the saved folder as its EDGES."""
    from pregel_dataflow.api.saving import Folder
    from pregel_dataflow.cli import summary
    from pregel_dataflow.io.places import needs_spark

    graph_input.check_exists()
    runner = graph_input.runner()
    Folder.for_writing(output, overwrite, graph_input.session("spark" if needs_spark(output) else "auto"))
    graph, sources = graph_input.read(partitions=partitions, split_hubs=split_hubs)
    with graph:
        blocks = graph._node.open(graph._node.home.chosen(runner))
        graph.save(output, overwrite=overwrite)
        click.echo(summary.of_saving(sources, graph, len(blocks.facts), output))
