"""What `pregel run` prints."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tabulate import tabulate

from pregel_dataflow.api.estimating import Estimate
from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.result import Result
from pregel_dataflow.api.rows import Rows
from pregel_dataflow.io.reading import Reading
from pregel_dataflow.model.ids import name_of
from pregel_dataflow.model.types import required
from pregel_dataflow.report.text import PROFILE_HEADERS, cell, counted, exchange, hubs, idle, printable, profile, size
from pregel_dataflow.stats import RunStats


def grid(rows: Iterable[Iterable[Any]], headers: Sequence[str]) -> str:
    cells = [list(map(cell, row)) for row in rows]
    return tabulate(cells, list(map(printable, headers)), disable_numparse=True)


def facts(rows: Iterable[tuple[str, str]]) -> str:
    kept = [(name, printable(text)) for name, text in rows if text]
    return tabulate(kept, tablefmt="plain", disable_numparse=True)


@dataclass(frozen=True)
class Sources:
    path: str | None
    reading: Reading | None

    def __iter__(self) -> Iterator[tuple[str, str]]:
        if not self.reading:
            yield "Edges", f"{self.path}: a saved graph"
            return
        for role, source in (("Edges", self.reading.edges), ("Vertices", self.reading.vertices)):
            if source and source.path:
                yield role, f"{source.path}: {source.format}"
                yield "Columns", str(source.columns) if role == "Edges" or len(source.columns.names) > 1 else ""


def _size(graph: Graph, vertices: int, edges: int) -> str:
    kind = "directed edge" if graph.directed else "undirected edge"
    return f"{counted(vertices, 'vertex', 'vertices')}, {counted(edges, kind)}, {name_of(graph._types.id)} ids"


def of_saving(sources: Sources, graph: Graph, written: str) -> str:
    return facts([*sources, ("Graph", _size(graph, graph.num_vertices, graph.num_edges)), ("Wrote", written)])


def of_graph(
    sources: Sources, graph: Graph, counts: Result, largest: dict[str, list[tuple[Any, int]]], needs: Estimate
) -> str:
    found, totals = counts.stats.graph, counts.aggregated
    on_spark = f" for Python and {size(needs.disk_bytes)} of local disk, on each executor"
    listed = not sources.reading or sources.reading.vertices is not None
    return facts(
        [
            *sources,
            ("Graph", _size(graph, found.vertices, found.edges)),
            ("Blocks", "" if sources.reading else f"{len(found.edges_per_block):,}"),
            ("Self-loops", f"{found.self_loops:,}"),
            ("Repeated edges", f"{totals['repeated']:,}"),
            ("Missing values", f"{totals['missing']:,}" if graph._has_weights else ""),
            ("Isolated vertices", f"{totals['isolated']:,}" if listed else ""),
            ("Unlisted vertices", f"{found.unlisted_vertices:,}" if listed and sources.reading else ""),
            ("Repeated vertices", f"{found.repeated_vertices:,}" if listed and sources.reading else ""),
            *((f"Largest {name}", ", ".join(f"{n:,} at {id!r}" for id, n in some)) for name, some in largest.items()),
            ("PageRank needs", f"about {size(needs.peak_bytes)} of memory{on_spark if needs.settings else ''}"),
            ("Spark settings", " ".join(f"--conf {name}={value}" for name, value in needs.settings.items())),
        ]
    )


def of_run(sources: Sources, loaded: Graph, read_seconds: float, result: Result, written: Sequence[str]) -> str:
    stats, graph = result.stats, result.stats.graph
    oddities = [
        (graph.self_loops, "self-loop", "self-loops"),
        (graph.unlisted_vertices, "unlisted vertex created", "unlisted vertices created"),
        (graph.repeated_vertices, "repeated vertex merged", "repeated vertices merged"),
        (result.unknown_ids, "unknown id skipped", "unknown ids skipped"),
        (graph.missing_edge_values, "out-edge without a value", "out-edges without a value"),
    ]
    aggregated = {} if result._aggregates_are_inner else result.aggregated
    load = read_seconds + stats.load_seconds
    mode = "compiled" if result.compiled else "interpreted"
    mode += ", async" * (stats.schedule == "async")
    ending = "converged" if result.converged else "stopped at the cap"
    messages = f"{counted(stats.messages_sent, 'message')}, {stats.messages_after_combining:,} after combining"
    return facts(
        [
            *sources,
            ("Graph", _size(loaded, graph.vertices, graph.edges)),
            ("Found", ", ".join(counted(*oddity) for oddity in oddities if oddity[0])),
            ("Ran", f"{stats.program}, {mode}, on {stats.runner}, in {counted(len(graph.edges_per_block), 'block')}"),
            ("Exchange", exchange(stats) if stats.runner in ("spark", "dataframe") else ""),
            ("Idle", idle(stats)),
            ("Hubs", hubs(stats)),
            (
                "Resumed",
                f"from superstep {skipped:,}" if (skipped := result.supersteps - len(stats.supersteps)) else "",
            ),
            ("Result", f"{ending} after {counted(result.supersteps, 'superstep')}; {messages}"),
            ("Aggregated", ", ".join(f"{name} = {cell(value)}" for name, value in aggregated.items())),
            ("Spilled", f"{size(stats.spilled_bytes)} to local disk" if stats.spilled_bytes else ""),
            *(("Recovered", recovery) for recovery in stats.recoveries),
            (
                "Seconds",
                f"load {load:.2f}, compile {stats.compile_seconds:.2f}, run {stats.run_seconds:.2f}",
            ),
            *(("Wrote", path) for path in written),
        ]
    )


def top_rows(result: Rows, count: int) -> str:
    """Returns a table of the vertices with the highest values in the first numeric column, or else the lowest ids."""
    view = result._typed()
    by = [name for name, kind in view.parts.items() if required(kind).python in (int, float)][:1]
    first = (result.top(count, by[0]) if by else result._top(view, count, [])).to_arrow()
    rows = [row.values() for row in first.to_pylist()]
    title = f"Highest {printable(view.part_names(by[0])[0])}" if by else "First vertices"
    return f"{title}:\n{grid(rows, first.column_names)}"


def first_matches(rows: Rows, count: int) -> str:
    """Returns a table of a few of the rows. Only those come to this process."""
    view = rows._view
    parts = rows._reference.dataset.collect(
        lambda records: view.published([x[:count] for x in view.read(records)]), False
    )
    first = [row.values() for part in parts for row in part.to_pylist()][:count]
    return f"Some matches (--output writes all):\n{grid(first, view.schema.names)}"


def as_json(result: Result) -> str:
    """Returns the run's statistics. Traces and aggregates are left out, since they hold the graph's own data."""
    stats = result.stats
    steps = [{k: v for k, v in vars(step).items() if k not in ("trace", "aggregated")} for step in stats.supersteps]
    totals = {name: getattr(stats, name) for name in ("messages_sent", "peak_memory", "spilled_bytes")}
    outcome = {"converged": result.converged, "compiled": result.compiled}
    return json.dumps(outcome | totals | vars(stats) | {"supersteps": steps}, default=asdict, indent=2) + "\n"


def slowest_lines(stats: RunStats) -> str:
    rows = profile(stats)
    return f"Slowest lines:\n{grid(rows, PROFILE_HEADERS)}" if rows else "The run was too short to profile."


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
