"""Runs the named suites, or all, each in a process of its own. Every race checks its answers against SciPy."""

import multiprocessing
import os
import tempfile

import click

from benchmarks import (
    changing,
    compiled,
    drop_in,
    everyday,
    first_release,
    graphalytics,
    growth,
    messages,
    on_cluster,
    one_process,
    patterns,
    peers_on_spark,
    questions,
    scaling,
    skew,
    sockets,
    values,
    whole_process,
)
from benchmarks.contenders import compile_peer

RACES = [
    *(peers_on_spark.pagerank, peers_on_spark.graphx, peers_on_spark.bfs, peers_on_spark.graphframes),
    *(peers_on_spark.frontiers, peers_on_spark.grid, whole_process.process, one_process.local, everyday.everyday),
    *(values.deriving, values.pipeline, questions.networkit, questions.rings, questions.daily),
    *(questions.independent, messages.messages, skew.gas, skew.schedules),
    *(peers_on_spark.serverless, scaling.sparse, patterns.databases, patterns.motifs, patterns.squares, patterns.rules),
    *(peers_on_spark.shapes, peers_on_spark.large, one_process.basics, first_release.tree),
    *(graphalytics.graphalytics, growth.spilling, compiled.programs, compiled.calls, compiled.start, drop_in.drop_in),
    *(changing.updates, changing.entities, changing.communities, changing.flows, changing.routes),
]
TABLES = [
    growth.sizes,
    growth.blocks,
    scaling.cores,
    scaling.billion,
    scaling.trees,
    scaling.estimates,
    growth.checkpoints,
    growth.long_run,
    sockets.sockets,
    on_cluster.cluster,
    on_cluster.hosts,
    values.mutation,
    questions.costs,
    skew.hubs,
    skew.parts,
]
SUITES = {suite.__name__: suite for suite in (*RACES, *TABLES)}


@click.command(help=__doc__, epilog="\n\n".join(f"{name}: {suite.__doc__}" for name, suite in SUITES.items()))
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--scale", default=20, show_default=True, type=click.IntRange(10, 20), help="Of the R-MAT graph.")
@click.option("--repeats", default=3, show_default=True, type=click.IntRange(1))
def main(suites, scale, repeats):
    compile_peer()
    for name in suites or SUITES:
        click.echo(f"\n{name}" + "\n| Work | Against | Ours | Theirs | Ratio | Range |" * (SUITES[name] in RACES))
        with tempfile.TemporaryDirectory() as empty:
            os.environ["PREGEL_CACHE_DIR"] = empty
            child = multiprocessing.get_context("spawn").Process(target=SUITES[name], args=(scale, repeats))
            child.start()
            child.join()
        if child.exitcode:
            raise click.ClickException(f"the suite {name} failed")


if __name__ == "__main__":
    main()
