"""Draws a small graph after each superstep, as the Pregel paper does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from pregel_dataflow.engine.stats import SuperstepStats
from pregel_dataflow.graph.ids import Array
from pregel_dataflow.report.figures import BLUE, GREY, INK, ORANGE, Chart
from pregel_dataflow.report.text import clipped, counted

MAX_VERTICES, MAX_EDGES, MAX_FRAMES = 30, 200, 24
_RADIUS = 15
"""Of a vertex, in points."""
_ROOMY_VERTICES = 8
"""Up to this many, two frames fit side by side."""


def edges_of(step: SuperstepStats) -> set[tuple[Any, Any]]:
    """Parallel edges are drawn as one, and an edge to a removed vertex is not drawn."""
    ids = {vertex.id for vertex in step.trace or ()}
    return {(vertex.id, target) for vertex in step.trace or () for target in vertex.targets or () if target in ids}


@dataclass(frozen=True)
class Drawing:
    places: dict[Any, Array]
    """The same in all frames. The drawing is 1 wide."""
    directed: bool

    @staticmethod
    def of(ids: Sequence[Any], steps: Sequence[SuperstepStats], directed: bool) -> Drawing:
        index = {id: position for position, id in enumerate(ids)}
        pairs = [(index[src], index[dst]) for step in steps for src, dst in edges_of(step)]
        return Drawing(dict(zip(ids, _layout(len(ids), pairs), strict=True)), directed)

    @property
    def wide(self) -> bool:
        return len(self.places) > _ROOMY_VERTICES

    def frames(self, steps: Sequence[SuperstepStats]) -> Iterator[tuple[str, Chart]]:
        for step in steps:
            yield f"The graph after superstep {step.superstep}", partial(self._frame, step)

    def _frame(self, step: SuperstepStats) -> Figure:
        width, side = (9.8, 0.65) if self.wide else (4.8, 0.65)
        span, top = width - 2 * side, max(place[1] for place in self.places.values())
        rise = min(top * span, 0.62 * span)
        figure = Figure((width, rise + 1.45))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-side, span + side), ylim=(-0.55, rise + 0.9))
        axes.set_axis_off()
        title = f"Superstep {step.superstep}: {counted(step.messages_sent, 'message')} sent"
        axes.text(0.08 - side, rise + 0.82, title, va="top", fontsize=10.5, weight="bold")
        at = {each.id: tuple(self.places[each.id] * [span, rise / (top or 1)]) for each in step.trace or ()}
        drawn = edges_of(step)
        for src, dst in sorted(drawn):
            mutual = (dst, src) in drawn
            if src == dst:
                axes.plot(at[src][0] + 0.22, at[src][1] + 0.08, "o", markersize=16, color=GREY, fillstyle="none")
            elif src < dst or not mutual:
                style = ("<|-|>" if mutual else "-|>") if self.directed else "-"
                ends: dict[str, Any] = {"shrinkA": _RADIUS, "shrinkB": _RADIUS, "mutation_scale": 11}
                # A slight bend keeps an edge from hiding behind a vertex that lies on its way.
                bend = "arc3,rad=0.12"
                axes.add_artist(
                    FancyArrowPatch(at[src], at[dst], arrowstyle=style, connectionstyle=bend, color=GREY, **ends)
                )
        for vertex in step.trace or ():
            face, rim = ("#dde1e5", GREY) if vertex.halted else ("white", BLUE)
            axes.plot(*at[vertex.id], "o", markersize=2 * _RADIUS, mfc=face, mec=rim, mew=1.6, zorder=4)
            label = partial(axes.annotate, xy=at[vertex.id], textcoords="offset points", ha="center", zorder=5)
            value = _brief(vertex.value, 20)
            label(value, xytext=(0, 0), va="center", weight="bold", size=9.5 if len(value) < 5 else 7.5)
            behind = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8}
            label(_brief(vertex.id, 16), xytext=(0, -_RADIUS - 4), va="top", color=INK, size=8.5, bbox=behind)
            if vertex.received:
                mail = clipped(", ".join(_brief(message, 20) for message in vertex.received[:10]), 20)
                box = {"boxstyle": "round,pad=0.25", "fc": "#fdf0dc", "ec": ORANGE, "lw": 0.8}
                label(mail, xytext=(0, _RADIUS + 5), va="bottom", size=8, bbox=box)
        return figure


def _brief(value: Any, width: int) -> str:
    return clipped(_spelled(value, width), width)


def _spelled(value: Any, most: int) -> str:
    if isinstance(value, (tuple, list)):
        inside = ", ".join(_spelled(item, most) for item in value[:most])
        return f"({inside})" if isinstance(value, tuple) else f"[{inside}]"
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
    return "null" if value is None else str(value)


def _layout(count: int, edges: Sequence[tuple[int, int]]) -> Array:
    """Places vertices so that distances follow path lengths, by stress majorization (Gansner et al., 2004)."""
    if count == 1:
        return np.array([[0.5, 0.0]])
    hops = np.full((count, count), np.inf)
    for a, b in edges:
        hops[a, b] = hops[b, a] = 1
    np.fill_diagonal(hops, 0)
    for via in range(count):
        hops = np.minimum(hops, hops[:, [via]] + hops[[via]])
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 1
    wanted = hops**0.75  # shortens long paths, so that a chain curls up and leaves room for labels
    weights = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    solve = np.linalg.pinv(np.diag(weights.sum(1)) - weights)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    places = np.stack([np.cos(angles), np.sin(angles)], 1) + np.random.default_rng(0).normal(0, 0.1, (count, 2))
    for _ in range(300):
        offsets = places[:, None] - places
        pulls = weights * wanted / np.maximum(np.linalg.norm(offsets, axis=2), 1e-9)
        places = solve @ (pulls[:, :, None] * offsets).sum(1)
    places = places @ np.linalg.svd(places)[2].T  # the long side lies across the page
    places -= places.min(0)
    return np.asarray(places / places[:, 0].max())
