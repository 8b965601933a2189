"""`pregel generate`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from pregel_dataflow.cli.inputs import master_option
from pregel_dataflow.cli.run import overwrite_option
from pregel_dataflow.cli.spark_log import start_spark

_vertices_option = click.option("--vertices", type=click.IntRange(1), required=True, metavar="N")


@click.group()
def generate() -> None:
    """Write a synthetic graph.

    A seed gives the same edges with and without Spark.
    """


def _output_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        master_option,
        overwrite_option,
        click.option("--output", "-o", required=True, metavar="PATH", help=".csv, .tsv, .parquet or table:NAME."),
        click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Default: 0."),
        click.option("--weighted", is_flag=True, help="Add weights, uniform in (0, 1]."),
    ):
        command = option(command)
    return command


@generate.command()
@click.option("--scale", type=click.IntRange(1, 40), required=True, help="Ids are below 2^scale.")
@click.option("--edge-factor", type=click.IntRange(1), default=16, metavar="N", help="Edges per id. Default: 16.")
@_output_options
def rmat(**options: Any) -> None:
    """A skewed R-MAT graph with Graph500's parameters."""
    _write("rmat", **options)


@generate.command("binary-tree")
@_vertices_option
@_output_options
def binary_tree(**options: Any) -> None:
    """A binary tree with the root 0."""
    _write("binary_tree", **options)


@generate.command("log-normal")
@_vertices_option
@click.option("--mu", type=float, default=4.0, show_default=True)
@click.option("--sigma", type=click.FloatRange(0), default=1.3, show_default=True)
@_output_options
def log_normal(**options: Any) -> None:
    """A random graph with log-normal out-degrees."""
    _write("log_normal", **options)


def _write(kind: str, output: str, overwrite: bool, master: str | None, **parameters: Any) -> None:
    from pregel_dataflow.io import generators, places, writing
    from pregel_dataflow.spark.session import under_spark_submit

    destination = writing.destination(output, overwrite, master)
    spark = start_spark(master) if master or under_spark_submit() or places.needs_spark(output) else None
    edges = getattr(generators, kind)(**parameters, spark=spark)
    click.echo(f"Wrote {destination.write(edges)}")
