"""What `pregel run` prints."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from tabulate import tabulate

from pregel_dataflow.api.result import Result
from pregel_dataflow.io.profile import Profile
from pregel_dataflow.io.reading import Reading
from pregel_dataflow.report.text import cell, counted, exchange, idle, printable
from pregel_dataflow.stats import RunStats

_SPARK_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double")


def grid(rows: Iterable[Iterable[Any]], headers: Sequence[str]) -> str:
    cells = [list(map(cell, row)) for row in rows]
    return tabulate(cells, list(map(printable, headers)), disable_numparse=True)


def facts(rows: Iterable[tuple[str, str]]) -> str:
    kept = [(name, printable(text)) for name, text in rows if text]
    return tabulate(kept, tablefmt="plain", disable_numparse=True)


def _sources(reading: Reading) -> Iterator[tuple[str, str]]:
    for role, source in (("Edges", reading.edges), ("Vertices", reading.vertices)):
        if source and source.path:
            yield role, f"{source.path}: {source.format}"
            yield "Columns", str(source.columns) if role == "Edges" or len(source.columns.names) > 1 else ""


def _size(vertices: int, edges: int, directed: bool, id_type: type) -> str:
    kind = "directed edge" if directed else "undirected edge"
    return f"{counted(vertices, 'vertex', 'vertices')}, {counted(edges, kind)}, {id_type.__name__} ids"


def of_graph(reading: Reading, id_type: type, found: Profile) -> str:
    listed = reading.vertices is not None
    return facts(
        [
            *_sources(reading),
            ("Graph", _size(found.vertices, found.edges, reading.directed, id_type)),
            ("Self-loops", f"{found.self_loops:,}"),
            ("Repeated edges", f"{found.repeated_edges:,}"),
            ("Missing values", f"{found.missing_values:,}" if reading.edges.columns.values else ""),
            ("Isolated vertices", f"{found.isolated_vertices:,}" if listed else ""),
            ("Unlisted vertices", f"{found.unlisted_vertices:,}" if listed else ""),
            ("Repeated vertices", f"{found.repeated_vertices:,}" if listed else ""),
            *(
                (f"Largest {name}", ", ".join(f"{degree:,} at {id!r}" for id, degree in largest))
                for name, largest in found.largest.items()
            ),
        ]
    )


def of_run(reading: Reading, id_type: type, read_seconds: float, result: Result, written: Sequence[str]) -> str:
    stats, graph = result.stats, result.stats.graph
    oddities = [
        (graph.self_loops, "self-loop", "self-loops"),
        (graph.unlisted_vertices, "unlisted vertex created", "unlisted vertices created"),
        (graph.repeated_vertices, "repeated vertex merged", "repeated vertices merged"),
        (graph.missing_edge_values, "out-edge without a value", "out-edges without a value"),
    ]
    load = read_seconds + stats.load_seconds
    mode = "compiled" if result.compiled else "interpreted"
    ending = "converged" if result.converged else "stopped at the cap"
    messages = f"{counted(stats.messages_sent, 'message')}, {stats.messages_after_combining:,} after combining"
    return facts(
        [
            *_sources(reading),
            ("Graph", _size(graph.vertices, graph.edges, graph.directed, id_type)),
            ("Found", ", ".join(counted(*oddity) for oddity in oddities if oddity[0])),
            ("Ran", f"{stats.program}, {mode}, on {stats.runner}, in {counted(len(graph.edges_per_block), 'block')}"),
            ("Exchange", exchange(stats) if stats.runner in ("spark", "dataframe") else ""),
            ("Idle", idle(stats)),
            (
                "Resumed",
                f"from superstep {skipped:,}" if (skipped := result.supersteps - len(stats.supersteps)) else "",
            ),
            ("Result", f"{ending} after {counted(result.supersteps, 'superstep')}; {messages}"),
            ("Aggregated", ", ".join(f"{name} = {cell(value)}" for name, value in result.aggregated.items())),
            *(("Recovered", recovery) for recovery in stats.recoveries),
            (
                "Seconds",
                f"load {load:.2f}, compile {stats.compile_seconds:.2f}, run {stats.run_seconds:.2f}",
            ),
            *(("Wrote", path) for path in written),
        ]
    )


def top_rows(table: Any, count: int) -> str:
    """The vertices with the highest values in the first numeric column, or else with the lowest ids."""
    if isinstance(table, pa.Table):
        names = table.column_names
        numeric = [f.name for f in table.schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)]
        by = [name for name in numeric if name != "id"][:1]
        first = table.sort_by([*((name, "descending") for name in by), ("id", "ascending")]).slice(0, count)
        rows = [row.values() for row in first.to_pylist()]
    else:
        from pyspark.sql.functions import lit, nanvl

        from pregel_dataflow.blocks.tables import spark_column

        names = table.columns
        by = [name for name, kind in table.dtypes if kind in _SPARK_NUMBERS and name != "id"][:1]
        floats = {name for name, kind in table.dtypes if kind in ("float", "double")}
        keys = [nanvl(spark_column(name), lit(None)) if name in floats else spark_column(name) for name in by]
        first = table.orderBy(*(key.desc_nulls_last() for key in keys), "id").limit(count)
        rows = [row.asDict(recursive=True).values() for row in first.collect()]
    return f"{f'Highest {printable(by[0])}' if by else 'First vertices'}:\n{grid(rows, names)}"


def trace(stats: RunStats) -> str:
    rows = [
        (
            step.superstep,
            vertex.id,
            "" if vertex.received is None else vertex.received,
            vertex.value,
            "asleep" if vertex.received is None else "halted" if vertex.halted else "active",
        )
        for step in stats.supersteps
        for vertex in step.trace or ()
    ]
    return grid(rows, ["superstep", "vertex", "received", "value", "state"])
