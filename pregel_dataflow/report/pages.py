"""Fills the templates. A page is a whole file, or a fragment for a notebook."""

from __future__ import annotations

import html
import os
from functools import partial
from typing import Any

import jinja2

from pregel_dataflow.report import comparison_charts, drawing, figures, files, measurement, run_charts, text
from pregel_dataflow.stats import RunStats

_LISTED_SUPERSTEPS = 200

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pregel_dataflow.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    cell=lambda value: text.clipped(text.cell(value)),
    count="{:,}".format,
    counted=text.counted,
    exchange=text.exchange,
    profile=text.profile,
    idle=text.idle,
    hubs=text.hubs,
    image=figures.data_uri,
    seconds=text.seconds,
    size=text.size,
)


def save(page: str, path: str | os.PathLike[str]) -> None:
    files.replace(path, page.encode())


def of_run(result: Any, standalone: bool) -> str:
    stats, half = result.stats, _LISTED_SUPERSTEPS // 2
    steps = stats.supersteps
    return _TEMPLATES.get_template("run.html").render(
        standalone=standalone,
        result=result,
        stats=stats,
        graph=stats.graph,
        graph_charts=list(run_charts.of_graph(stats.graph)),
        superstep_charts=list(run_charts.of_supersteps(stats)),
        aggregate_charts=run_charts.of_aggregates(stats),
        listed=steps if len(steps) <= _LISTED_SUPERSTEPS else [*steps[:half], None, *steps[-half:]],
        drawing=_drawing(stats),
    )


def of_comparison(comparison: Any, standalone: bool) -> str:
    measurements = list(comparison.measurements.values())
    details = [("Time with loading and compiling", partial(comparison_charts.whole_time, measurements))]
    if any(each.seconds_by_superstep for each in measurements):
        details.append(("Time of each superstep", partial(comparison_charts.by_superstep, measurements)))
    return _TEMPLATES.get_template("comparison.html").render(
        standalone=standalone,
        comparison=comparison,
        subject=comparison._subject(),
        verdict=comparison._verdict(),
        caveat=comparison._caveat(),
        repeats=len(measurements[0].run_seconds_by_repeat),
        table=measurement.table(measurements),
        costs=[("Time and bytes moved in supersteps, by runner", partial(comparison_charts.costs, measurements))],
        details=details,
    )


def of_neighbourhood(**parts: Any) -> str:
    return _TEMPLATES.get_template("neighbourhood.html").render(parts)


def framed(page: str) -> str:
    """Wraps the page in a sandboxed iframe, so that its scripts cannot reach the notebook that shows it."""
    style = "width: 100%; height: 640px; border: 0"
    return f'<iframe sandbox="allow-scripts" title="Graph" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _drawing(stats: RunStats) -> dict[str, Any] | None:
    """Returns a note for the template, with frames if the graph can be drawn, or None if there is nothing to show."""
    graph, steps = stats.graph, stats.supersteps
    traced = [step for step in steps if step.trace is not None]
    shown = traced if len(traced) <= drawing.MAX_FRAMES else [*traced[: drawing.MAX_FRAMES - 1], traced[-1]]
    ids = sorted({vertex.id for step in shown for vertex in step.trace or ()})
    if max(graph.vertices, len(ids)) > drawing.MAX_VERTICES or graph.edges > drawing.MAX_EDGES:
        limits = f"{drawing.MAX_VERTICES} vertices and {drawing.MAX_EDGES} edges"
        return {"note": f"Only a graph of up to {limits} is drawn.", "frames": ()} if traced else None
    if not ids:
        return None
    note = f"{len(shown)} of {len(steps):,} supersteps are drawn." if len(shown) < len(steps) else ""
    if graph.edges and not any(map(drawing.edges_of, shown)):
        note += " No vertex holds an out-edge, so no edge is drawn."
    picture = drawing.Drawing(ids, shown, graph.directed)
    return {"note": note, "wide": picture.wide, "frames": picture.frames()}
