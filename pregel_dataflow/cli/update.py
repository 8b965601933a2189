"""`pregel update`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from pregel_dataflow.cli.inputs import GraphInput, master_option
from pregel_dataflow.cli.run import overwrite_option
from pregel_dataflow.io.options import ReadOptions

if TYPE_CHECKING:
    from pregel_dataflow.api.graph import Graph
    from pregel_dataflow.api.property_graph import PropertyGraph


@click.command(short_help="Apply files of changes to a saved graph.")
@click.argument("graph")
@click.option("--add-edges", metavar="PATH", multiple=True, help="Edges, with the graph's values.")
@click.option("--remove-edges", metavar="PATH", multiple=True, help="With values, only edges that have equal ones go.")
@click.option("--add-vertices", metavar="PATH", multiple=True, help="Vertices, or new values for them.")
@click.option("--remove-vertices", metavar="PATH", multiple=True, help="Ids. Their edges go too.")
@click.option("--output", "-o", metavar="PATH", help="Save the new graph there. Default: in place of GRAPH.")
@click.option("--edge-value", metavar="COLUMN", help="The column of the edges' one value. Default: weight.")
@click.option("--vertex-value", metavar="COLUMN", help="Likewise for vertices. Default: value.")
@click.option("--src", metavar="COLUMN", multiple=True, help="The edges' sources. Repeat for a composite id.")
@click.option("--dst", metavar="COLUMN", multiple=True, help="The edges' targets.")
@click.option("--id", metavar="COLUMN", multiple=True, help="The vertices' ids.")
@click.option("--header/--no-header", default=None, help="Whether the first row names the columns.")
@click.option("--separator", metavar="CHAR", help="A character, 'tab' or 'space'.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="Default: utf-8.")
@master_option
@overwrite_option
def update(graph: str, output: str | None, master: str | None, overwrite: bool, **given: Any) -> None:
    """Apply files of changes to the saved GRAPH. Removals come first.

    For a property graph, put the type or the label before each path, as in --add-edges PAYS=today.csv, and repeat the
    flag for others. If a type joins several pairs of labels, name them too, as in USES:Person:Device=today.csv.
    """
    from pregel_dataflow.api.property_files import property_graph_in
    from pregel_dataflow.api.saving import Folder
    from pregel_dataflow.cli import summary
    from pregel_dataflow.errors import GraphError

    files = {name: paths for name in list(given) if name.startswith(("add", "remove")) and (paths := given.pop(name))}
    if not files:
        raise click.UsageError("give a file of changes, as with --add-edges")
    options = ReadOptions(**{name: x for name, x in given.items() if not name.startswith(("add", "remove"))})
    graph_input = GraphInput(graph, None, master, ReadOptions())
    session = graph_input.session()
    if not Folder.for_reading(graph, session).holds_graph():
        raise GraphError(f"there is no saved graph in {graph}. `pregel convert` makes one")
    if output:
        Folder.for_writing(output, overwrite, session)
    old: Any = property_graph_in([graph], options.encoding, None, session)
    read, old = (_by_name, old) if old else (_one_table, graph_input.graph())
    with old, old.update(**{action: read(old, action, paths, options) for action, paths in files.items()}) as new:
        blocks = getattr(new, "_graph", new)
        blocks._load(blocks._plan.home.chosen(graph_input.runner()))
        counts = [(name.replace("_", " ").capitalize(), f"{count:,}") for name, count in new.changes._asdict().items()]
        size = f"{new.num_vertices:,} vertices, {new.num_edges:,} edges"
        new.save(output or graph, overwrite=overwrite or not output)
    click.echo(summary.facts([*counts, ("Graph", size), ("Wrote", output or graph)]))


def _one_table(graph: Graph, action: str, paths: tuple[str, ...], options: ReadOptions) -> Any:
    from pregel_dataflow.cli import tables

    if paths[1:]:
        raise click.UsageError(f"give --{action.replace('_', '-')} once. Its path may be a folder or a glob")
    kind = graph._types.vertex if action.endswith("vertices") else graph._has_weights and graph._types.edge
    return tables.changes_in(paths[0], action, graph, [graph._types.id], tables.columns_of(kind or None), options)


def _by_name(graph: PropertyGraph, action: str, paths: tuple[str, ...], options: ReadOptions) -> dict[str, Any]:
    from pregel_dataflow.cli import tables

    catalog, found, of_edges = graph._catalog, dict[str, Any](), action.endswith("edges")
    for names, _, path in (each.partition("=") for each in paths):
        name, *ends = names.split(":")
        if not path or len(ends) not in (0, 2 * of_edges) or (name in found and not of_edges):
            raise click.UsageError(f"for a property graph, write {'TYPE' if of_edges else 'LABEL'}=PATH, once for each")
        owners: list[Any]
        if of_edges:
            owners = [catalog.relations[at] for at in sorted(catalog.relations_named(name))]
            pairs = {(catalog.labels[x.source].name, catalog.labels[x.target].name) for x in owners}
            if not ends and len(pairs) > 1:
                raise click.UsageError(f"write {' or '.join(':'.join([name, *pair]) for pair in sorted(pairs))}=PATH")
            ends = ends or list(*pairs)
        else:
            owners = [catalog.labels[min(catalog.labels_named(name))]]
        ids = [catalog.labels[min(catalog.labels_named(label))].id for label in ends or [name]]
        kinds = {x: catalog.field_type(of_edges, at) for owner in owners for x, at in owner.properties.items()}
        table = tables.changes_in(path, action, graph._graph, ids, kinds, replace(options, edge_value=None))
        found[name] = [*found.get(name, []), (table, *ends)] if of_edges else table
    return found
