"""Runs the named suites or groups, by default the headline, and writes their tables into the README and the manual.

A run at another scale or with fewer rounds only prints its rows.
"""

import os
import tempfile

import click

from benchmarks import (
    billion,
    choices,
    compiled,
    drop_in,
    mapreduce,
    memory,
    on_cluster,
    one_process,
    pages,
    patterns,
    peers_on_spark,
    whole_process,
)
from benchmarks.contenders import compile_peer
from benchmarks.timing import in_a_new_process, rows_of, timed

SCALE, REPEATS = 20, 3
GROUPS = {
    "headline": [
        *(peers_on_spark.pagerank, peers_on_spark.graphx, whole_process.process, peers_on_spark.graphframes),
        *(drop_in.scripts, patterns.motifs, billion.billion),
    ],
    "details": [
        *(peers_on_spark.long_paths, patterns.rules, one_process.networkit, drop_in.other_calls, compiled.programs),
        *(choices.options, choices.schedules, choices.updates, choices.entities, memory.estimates, memory.costs),
        *(on_cluster.cluster, on_cluster.hosts, mapreduce.mapreduce),
    ],
}
SUITES = {suite.__name__: suite for group in GROUPS.values() for suite in group}


def measure(suite, scale, repeats):
    """Each suite has a process and a compile cache of its own, so that none helps the next."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["PREGEL_CACHE_DIR"] = empty
        return in_a_new_process(rows_of, suite, scale, repeats)


@click.command(help=__doc__, epilog="\n\n".join(f"{name}: {suite.__doc__}" for name, suite in SUITES.items()))
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *SUITES]))
@click.option("--scale", default=SCALE, show_default=True, type=click.IntRange(12, SCALE), help="Of the R-MAT graph.")
@click.option("--repeats", default=REPEATS, show_default=True, type=click.IntRange(1))
def main(names, scale, repeats):
    compile_peer()
    for name in names or ["headline"]:
        for suite in GROUPS.get(name) or [SUITES[name]]:
            seconds, rows = timed(lambda suite=suite: measure(suite, scale, repeats))
            click.echo(f"\n{suite.__name__}, in {seconds:.0f} s")
            for row in rows:
                click.echo(" | ".join(pages.cells(row).values()))
            if scale == SCALE and repeats >= REPEATS:
                pages.record(suite.__name__, rows, seconds, order=list(SUITES))


if __name__ == "__main__":
    main()
