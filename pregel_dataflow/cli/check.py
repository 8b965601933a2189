"""`pregel check`."""

from __future__ import annotations

import click

from pregel_dataflow.cli.algorithm import Algorithm, AlgorithmCommand
from pregel_dataflow.cli.inputs import GraphInput, input_options


@click.command(cls=AlgorithmCommand, short_help="List what keeps a program of your own from compiling.")
@input_options
def check(algorithm: Algorithm, graph_input: GraphInput) -> None:
    """List all that keeps ALGORITHM, which is file.py:Class, from compiling for the graph in EDGES.

    Calls through Python are listed too. The program is not run. The exit status is 1 if a part does not compile.
    """
    from pregel_dataflow.testing import explain

    if not isinstance(algorithm.target, type):
        raise click.UsageError(f"{algorithm.name} is a function; name a subclass of Program, as in file.py:Class")
    with graph_input.graph() as graph:
        diagnostics = explain(algorithm.program(graph), graph)
    for line in (*(diagnostics or [f"{algorithm.target.__name__} compiles."]), *diagnostics.python_calls):
        click.echo(line)
    raise SystemExit(int(bool(diagnostics)))
