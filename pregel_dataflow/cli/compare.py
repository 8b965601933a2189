"""`pregel compare`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from pregel_dataflow.cli.algorithm import Algorithm, AlgorithmCommand
from pregel_dataflow.cli.inputs import GraphInput, input_options
from pregel_dataflow.cli.run import overwrite_option, ports_option

if TYPE_CHECKING:
    from pregel_dataflow.api.graph import Graph
    from pregel_dataflow.api.result import Result

_DISAGREE = 3


@click.command(cls=AlgorithmCommand, short_help="Run an algorithm on several runners, and compare answers and costs.")
@input_options
@click.option(
    "--runners", multiple=True, metavar="NAME,NAME", help="Default: local,spark,spark-shuffle,spark-interpreted,beam."
)
@click.option("--repeat", type=click.IntRange(1), metavar="N", help="Run each N times, and report the median run.")
@click.option("--rel-tol", type=click.FloatRange(0), metavar="X", help="Between floats that agree. Default: 1e-9.")
@click.option("--abs-tol", type=click.FloatRange(0), metavar="X", help="Likewise, near zero. Default: 1e-12.")
@click.option("--partitions", type=click.IntRange(1), metavar="N", help="The number of blocks.")
@click.option("--max-supersteps", type=click.IntRange(0), metavar="N", help="Stop there, with a warning.")
@click.option("--seed", type=int, help="For vertex.random(). Default: 0.")
@click.option("--combine-at", type=click.Choice(["sender", "receiver", "both", "off"]), help="Default: both.")
@click.option("--pipeline-option", "pipeline_options", multiple=True, metavar="OPTION", help="For Beam; repeatable.")
@ports_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@click.option("--report", metavar="FILE.html", help="Write a page with charts.")
@click.option("--chart", metavar="FILE", help="Write the chart of time and bytes: .png, .svg or .pdf.")
@overwrite_option
@click.option("--progress/--no-progress", default=None, help="Default: only on a terminal.")
def compare(
    algorithm: Algorithm,
    graph_input: GraphInput,
    runners: tuple[str, ...],
    partitions: int | None,
    as_json: bool,
    report: str | None,
    chart: str | None,
    overwrite: bool,
    progress: bool | None,
    **options: Any,
) -> None:
    """Run ALGORITHM on the graph in EDGES with each runner, and compare their answers and their costs.

    ALGORITHM and EDGES are as in `pregel run`. The exit status is 3 if the answers differ.
    """
    from pregel_dataflow.api import comparison
    from pregel_dataflow.io import writing
    from pregel_dataflow.report import figures

    given = [name.strip().lower() for names in runners for name in names.split(",") if name.strip()]
    names = comparison.runner_names(given) if runners else None
    if chart:
        figures.format_of(chart)
    writing.check_distinct([report, chart])
    outputs = [(report, comparison.Comparison.save_report), (chart, comparison.Comparison.save_chart)]
    files = [(writing.LocalFile(path, overwrite), save) for path, save in outputs if path]
    options = {name: value for name, value in options.items() if value not in (None, ())}
    shows_progress = sys.stderr.isatty() if progress is None else progress

    def run(graph: Graph, **run_options: Any) -> Result:
        if shows_progress:
            mode = ", interpreted" if "compile" in run_options else ", by shuffle" if "exchange" in run_options else ""
            click.echo(f"On {run_options['runner']}{mode}:", err=True)
        return algorithm.run(graph, progress=shows_progress, **run_options)

    with graph_input.graph(partitions=partitions) as graph:
        result = comparison.compare(run, graph, runners=names, **options)
    click.echo(result.to_json() if as_json else result)
    for file, save in files:
        with file.staged() as staged:
            save(result, staged)
        click.echo(f"Wrote {file.path}", err=True)
    if not result.agree:
        raise click.exceptions.Exit(_DISAGREE)
