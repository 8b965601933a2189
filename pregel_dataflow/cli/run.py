"""`pregel run`."""

from __future__ import annotations

import re
import sys
import time
from contextlib import ExitStack
from typing import Any

import click

from pregel_dataflow.cli.algorithm import Algorithm, AlgorithmCommand
from pregel_dataflow.cli.inputs import GraphInput, hubs_option, input_options
from pregel_dataflow.io.options import GRAPH_FORMATS


def _ports(context: click.Context, option: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,5})-(\d{1,5})", text)) or not 0 < int(found[1]) <= int(found[2]) < 65536:
        raise click.BadParameter("give the first and the last port, as in 7100-7199")
    return range(int(found[1]), int(found[2]) + 1)


overwrite_option = click.option("--overwrite", is_flag=True, help="Replace output that exists.")
ports_option = click.option(
    "--ports", "--run-ports", callback=_ports, metavar="FIRST-LAST", help="For direct exchange. Default: any."
)


@click.command(cls=AlgorithmCommand, short_help="Run an algorithm, or a program of your own, on a graph.")
@input_options
@click.option("--runner", type=click.Choice(["auto", "local", "spark", "dataframe", "beam"]), default="auto")
@click.option(
    "--exchange",
    "--run-exchange",
    type=click.Choice(["auto", "direct", "shuffle"]),
    help="Of messages on Spark. Default: auto.",
)
@ports_option
@click.option("--partitions", type=click.IntRange(1), metavar="N", help="The number of blocks.")
@hubs_option
@click.option(
    "--schedule", "--run-schedule", type=click.Choice(["sync", "async"]), help="Within a block. Default: sync."
)
@click.option("--compile/--no-compile", default=None, help="Insist on machine code, or interpret.")
@click.option("--spot-check/--no-spot-check", default=None, help="Check machine code against Python. Default: on.")
@click.option("--max-supersteps", type=click.IntRange(0), metavar="N", help="Stop there, with a warning.")
@click.option("--seed", type=int, help="For vertex.random(). Default: 0.")
@click.option("--combine-at", type=click.Choice(["sender", "receiver", "both", "off"]), help="Default: both.")
@click.option("--memory", metavar="SIZE", help="For one worker's messages, as in 2GB. The rest spills to disk.")
@click.option(
    "--message-budget", type=click.IntRange(1), metavar="BYTES", help="Stop if a block sends more in a superstep."
)
@click.option("--pipeline-option", "pipeline_options", multiple=True, metavar="OPTION", help="For Beam; repeatable.")
@click.option("--scratch", metavar="PLACE", help="For the dataframe runner: a path, or a schema for tables.")
@click.option("--checkpoint-dir", metavar="PATH", help="Keep checkpoints there.")
@click.option("--checkpoint-every", type=click.IntRange(1), metavar="N", help="Supersteps between checkpoints.")
@click.option("--resume", is_flag=True, help="Go on from the latest checkpoint.")
@click.option("--output", "-o", metavar="PATH", help="Write the vertices: .csv, .tsv, .parquet or table:NAME.")
@click.option("--output-edges", metavar="PATH", help="Write the final edges.")
@click.option("--output-emitted", metavar="PATH", help="Write the emitted rows.")
@click.option("--output-graph", metavar="PATH", help="Write the graph with the values: .graphml, .gexf, or a folder.")
@click.option("--output-format", type=click.Choice(GRAPH_FORMATS), help="Of that graph. Default: by its name.")
@click.option("--report", metavar="FILE.html", help="Write a page about the run.")
@click.option("--output-stats", metavar="FILE.json", help="Write the statistics of the run.")
@overwrite_option
@click.option("--top", type=click.IntRange(0), default=10, metavar="N", help="Rows in the summary. Default: 10.")
@click.option("--trace", is_flag=True, help="Show every vertex after every superstep. For small graphs.")
@click.option("--profile", "--run-profile", is_flag=True, default=None, help="Show the time by line of the program.")
@click.option("--progress/--no-progress", default=None, help="Default: only on a terminal.")
def run(
    algorithm: Algorithm,
    graph_input: GraphInput,
    runner: str,
    partitions: int | None,
    split_hubs: Any,
    output: str | None,
    output_edges: str | None,
    output_emitted: str | None,
    output_graph: str | None,
    output_format: str | None,
    report: str | None,
    output_stats: str | None,
    overwrite: bool,
    top: int,
    progress: bool | None,
    resume: bool,
    trace: bool,
    **run_options: Any,
) -> None:
    """Run ALGORITHM on the graph in EDGES.

    ALGORITHM is a built-in one or file.py:Class; `pregel run ALGORITHM --help` shows its parameters.
    EDGES is a file, a folder, a glob, a URL that Spark can read, table:NAME, or what `pregel convert` has saved.
    """
    from pregel_dataflow.api.exporting import Export
    from pregel_dataflow.cli import summary
    from pregel_dataflow.io import writing

    if resume and not run_options["checkpoint_dir"]:
        raise click.UsageError("--resume needs --checkpoint-dir")
    if output_format and not output_graph:
        raise click.UsageError("--output-format needs --output-graph")
    # Options that were not given are left out, since an algorithm may have defaults of its own.
    run_options = {name: value for name, value in run_options.items() if value not in (None, ())}
    run_options |= {name: True for name, given in (("resume", resume), ("trace", trace)) if given}
    paths = {"vertices": output, "edges": output_edges, "emitted": output_emitted}
    writing.check_distinct([*paths.values(), output_graph, report, output_stats])
    graph_input.check_exists()
    with ExitStack() as stack:
        destinations = {
            table: writing.destination(path, overwrite, graph_input.master, graph_input.options.verbatim)
            for table, path in paths.items()
            if path
        }
        page = writing.LocalFile(report, overwrite) if report else None
        stats_file = writing.LocalFile(output_stats, overwrite) if output_stats else None
        export = Export(output_graph, output_format, overwrite, graph_input.options.verbatim) if output_graph else None
        graph_input.session(runner)  # Spark starts here so that the load time does not include it.
        started = time.perf_counter()
        graph, sources = graph_input.read(runner, partitions, split_hubs)
        read_seconds = time.perf_counter() - started
        stack.enter_context(graph)
        shows_progress = sys.stderr.isatty() if progress is None else progress
        result = algorithm.run(graph, runner=graph_input.runner(runner), progress=shows_progress, **run_options)
        tables = {"vertices": result, "edges": result.edges, "emitted": result.emitted}
        written = [tables[name]._write(destination) for name, destination in destinations.items()]
        if output_edges and not graph.directed:
            written.append("each undirected edge once from each end, so read the edges again as directed")
        if not output_emitted and result._ran.spec.program.row_type is not object:
            written.append("not the emitted rows; --output-emitted PATH writes those")
        if export:
            final = result.graph if result._ran.mutated else graph
            values = final.vertices if result._ran.mutated else graph._joined(algorithm.named(result))
            written.append(export.write(values, final.edges, final.directed))
        if page:
            with page.staged() as staged:
                result.save_report(staged)
            written.append(page.path)
        if stats_file:
            with stats_file.staged() as staged:
                staged.write_text(summary.as_json(result))
            written.append(stats_file.path)
        if trace:
            click.echo(summary.trace(result.stats) + "\n")
        click.echo(summary.of_run(sources, graph, read_seconds, result, written))
        if result.stats.profile is not None:
            click.echo("\n" + summary.slowest_lines(result.stats))
        if top:
            click.echo("\n" + summary.top_rows(result, top))
