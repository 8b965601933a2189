"""`pregel match`."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import click

from pregel_dataflow.cli.inputs import GraphInput, input_options
from pregel_dataflow.cli.run import overwrite_option
from pregel_dataflow.io.options import ReadOptions

_SHOWN_ROWS = 20


@click.command(short_help="Count the matches of a pattern, or write them.")
@click.argument("pattern")
@input_options
@click.option("--where", metavar="PYTHON", multiple=True, help="A condition, as in 'p.amount > 100 and a != b'.")
@click.option("--along", metavar="NAME=PYTHON", multiple=True, help="For a part with *: 'p=previous.at < edge.at'.")
@click.option("--distinct", type=click.Choice(["edges", "vertices"]), help="No match has one of these twice.")
@click.option("--shortest", is_flag=True, help="A part with * matches only the shortest paths.")
@click.option("--select", metavar="COLUMN", multiple=True, help="As in a.name; repeatable. Default: all.")
@click.option("--count-by", metavar="VARIABLE", help="Count the matches for each vertex of this variable.")
@click.option("--output", "-o", metavar="PATH", help="Write the rows to .csv, .tsv, .parquet, a URL or table:NAME.")
@click.option("--explain", is_flag=True, help="Show the plan, and run nothing.")
@click.option("--memory", metavar="SIZE", help="What a worker may hold before it spills, as in 2GB.")
@click.option("--report", metavar="FILE.html", help="Write a page about the run.")
@overwrite_option
def match(
    pattern: str,
    graph_input: GraphInput,
    where: tuple[str, ...],
    along: tuple[str, ...],
    distinct: str | None,
    shortest: bool,
    select: tuple[str, ...],
    count_by: str | None,
    output: str | None,
    explain: bool,
    memory: str | None,
    report: str | None,
    overwrite: bool,
) -> None:
    """Print how often PATTERN, such as '(a)-[:KNOWS]->(b)-->(a)', occurs in the graph EDGES.

    EDGES is a saved property graph, an export of Neo4j, or any graph that the other commands read.
    With --select or --count-by it prints the first rows, and with --output it writes them all.
    """
    from pregel_dataflow.cli import summary
    from pregel_dataflow.io import writing
    from pregel_dataflow.patterns.syntax import parse

    if select and count_by:
        raise click.UsageError("--select and --count-by contradict each other")
    writing.check_distinct([output, report])
    paths = parse(pattern).paths
    names = [x.name for path in paths for x in path.vertices] + [x.name for path in paths for x in path.edges]
    variables = [name.text for name in names if name]
    conditions, walks = [_function(text, variables, "--where") for text in where], dict[str, list[Any]]()
    for name, _, text in (each.partition("=") for each in along):
        if name.strip() not in variables:
            raise click.BadParameter("begin with the part's variable, as in 'p=edge.amount > 5'", param_hint="--along")
        walks.setdefault(name.strip(), []).append(_function(text, ["previous", "edge"], "--along", least=["edge"]))
    destination = output and writing.destination(output, overwrite, graph_input.master, graph_input.options.verbatim)
    page = writing.LocalFile(report, overwrite) if report else None
    with _graph(graph_input) as graph:
        options = {"runner": graph_input.runner(), "memory": memory}
        found = graph.match(pattern, conditions, along=walks, distinct=distinct, shortest=shortest, **options)
        if explain:
            return click.echo(found.explain(*select))
        if not (select or count_by or destination):
            click.echo(found.count())
        elif destination:
            click.echo(f"Wrote {(found.count_by(count_by) if count_by else found.select(*select))._write(destination)}")
        elif count_by:
            click.echo(summary.top_rows(found.count_by(count_by), _SHOWN_ROWS))
        else:
            click.echo(summary.first_matches(found.select(*select), _SHOWN_ROWS))
        if page:
            with page.staged() as staged:
                found.save_report(staged)


def _graph(graph_input: GraphInput) -> Any:
    """Returns a property graph if the files hold one, and no option asks to read them as a plain graph."""
    from pregel_dataflow.api.property_files import property_graph_in

    options = graph_input.options
    usual = ReadOptions(encoding=options.encoding, verbatim=options.verbatim)
    if graph_input.edges and not graph_input.vertices and options in (usual, replace(usual, format="neo4j")):
        graph_input.check_exists()
        if graph := property_graph_in([graph_input.edges], options.encoding, None, graph_input.session()):
            return graph
    return graph_input.graph()


def _function(text: str, variables: Collection[str], flag: str, least: Collection[str] = ()) -> Callable[..., Any]:
    """Returns an expression as a function of those variables that it names."""
    import builtins
    import datetime
    import math

    from pregel_dataflow.errors import nearest
    from pregel_dataflow.patterns.conditions import defined

    try:
        tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError) as error:
        raise click.BadParameter(f"{text!r} is not a Python expression: {error.args[0]}", param_hint=flag) from None
    scope = {
        "math": math,
        "date": datetime.date,
        "datetime": datetime.datetime,
        "timedelta": datetime.timedelta,
        "UTC": datetime.UTC,
    }
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {x.id for x in names if isinstance(x.ctx, ast.Store)} | {
        x.arg for x in ast.walk(tree) if isinstance(x, ast.arg)
    }
    for name in sorted({x.id for x in names} - {*variables, *bound, *scope, *vars(builtins)}):
        raise click.BadParameter(f"there is no variable {name!r}. {nearest(name, variables)}", param_hint=flag)
    used = [
        x for x in dict.fromkeys(variables) if x in {*least, *(name.id for name in names)} and not keyword.iskeyword(x)
    ]
    function: Callable[..., Any] = defined(
        f"test = lambda {', '.join(used)}: ({ast.unparse(tree)})\n", "test", scope, "condition"
    )
    return function
