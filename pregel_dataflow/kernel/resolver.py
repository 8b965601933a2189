"""All rules of topology mutation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pregel_dataflow.blocks.block import EdgeList
from pregel_dataflow.blocks.ids import Array, concat, locate, offsets_of, ranked, stable_order
from pregel_dataflow.errors import ProgramError
from pregel_dataflow.kernel.blame import blamed
from pregel_dataflow.kernel.columns import replace_at
from pregel_dataflow.kernel.executor import Effects
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.records import Requests
from pregel_dataflow.model.program import overrides
from pregel_dataflow.model.spec import POLICIES, REQUESTS, one_of
from pregel_dataflow.model.types import nullable


def apply_own_edits(live: LiveBlock, ran: Array, effects: Effects) -> LiveBlock:
    """Make lasting what vertices did to themselves."""
    edits = effects.logs.get("own_edges")
    if edits is None and effects.dead_edges is None and not effects.removed.any():
        return live
    _require_out_edges_only(live)
    removed = np.zeros(len(live.ids), bool)
    removed[ran] = effects.removed
    added = None
    if edits is not None:
        edits = edits.filter(pa.array(~removed[edits.field("sender")]))
        added = EdgeList(live.ids.take(edits.field("sender")), edits.field("target"), edits.field("value"))
    return live.without(removed, effects.dead_edges, added or None)


def apply_requests(live: LiveBlock, requests: Sequence[Requests], superstep: int) -> LiveBlock:
    """Remove edges, remove vertices, add vertices, add edges."""
    _require_out_edges_only(live)
    edges_out, vertices_out, vertices_in, edges_in = (_in_sender_order(requests, kind) for kind in REQUESTS)
    removed = np.zeros(len(live.ids), bool)
    if vertices_out is not None:
        found = locate(live.ids, vertices_out.field("id"))
        removed[found[found >= 0]] = True
    live = live.without(removed, None if edges_out is None else _matching_edges(live, edges_out))
    if vertices_in is not None:
        live = _add_vertices(live, vertices_in, superstep)
    if edges_in is not None:
        sources = edges_in.field("id")
        live = admit(live, sources.filter(pa.array(locate(live.ids, sources) < 0)), "source", superstep)
        edges = EdgeList(sources, edges_in.field("target"), edges_in.field("value"))
        edges = edges.take(np.flatnonzero(locate(live.ids, sources) >= 0))
        live = live.without(np.zeros(len(live.ids), bool), None, edges or None)
    return live


def admit(live: LiveBlock, missing: pa.Array, role: str, superstep: int) -> LiveBlock:
    """Follow the program's policy for the missing targets of messages, or sources of edges."""
    missing, _ = ranked(missing)
    program, handler = live.spec.program, f"on_missing_{role}"
    if not len(missing):
        return live
    if overrides(program, handler):
        policies = []
        for id in missing.to_pylist():
            with blamed(f"{handler} failed at vertex {id!r} before superstep {superstep}"):
                policies.append(getattr(program, handler)(id))
                one_of("its result", policies[-1], POLICIES)
    else:
        policies = [getattr(program, f"missing_{role}")] * len(missing)
    if "raise" in policies:
        id = missing[policies.index("raise")].as_py()
        what = "a message was sent to" if role == "target" else "an edge was requested from"
        raise ProgramError(f"in superstep {superstep - 1}, {what} vertex {id!r}, which does not exist")
    return live.with_vertices(missing.filter(pa.array(np.array(policies) == "create")))


def _require_out_edges_only(live: LiveBlock) -> None:
    if live.topology.out_degrees is not None:
        raise ProgramError(
            f"a program with direction {live.spec.program.direction!r} cannot add or remove edges or "
            "vertices, since both ends hold each edge. Use direction 'out', or an undirected graph"
        )


def _in_sender_order(requests: Sequence[Requests], kind: str) -> pa.StructArray | None:
    parts = [part for part in requests if part.kind == kind]
    if not parts:
        return None
    _, ranks = ranked(concat([part.senders for part in parts]))
    return concat([part.rows for part in parts]).take(stable_order(ranks))


def _matching_edges(live: LiveBlock, pairs: pa.StructArray) -> Array:
    topology = live.topology
    sources = locate(topology.ids, pairs.field("id"))
    slots = pc.index_in(pairs.field("target"), topology.targets).fill_null(-1).to_numpy()
    wanted = (sources << 32 | slots)[(sources >= 0) & (slots >= 0)]
    return np.isin(topology.sources().astype(np.int64) << 32 | topology.slots, wanted)


def _add_vertices(live: LiveBlock, rows: pa.StructArray, superstep: int) -> LiveBlock:
    program, kind = live.spec.program, nullable(live.spec.value)
    ids, ranks = ranked(rows.field("id"))
    offers = rows.field("value").take(stable_order(ranks))
    bounds = offsets_of(np.bincount(ranks))
    values = offers.take(bounds[:-1])
    if overrides(program, "on_competing_additions"):
        contested, chosen = np.flatnonzero(np.diff(bounds) > 1), []
        for at, id in zip(contested, ids.take(contested).to_pylist(), strict=True):
            with blamed(f"on_competing_additions failed at vertex {id!r} before superstep {superstep}"):
                rivals = kind.to_python(offers[bounds[at] : bounds[at + 1]])
                chosen.append(kind.check(program.on_competing_additions(id, rivals)))
        values = replace_at(values, contested, kind.to_arrow(chosen))
    found = locate(live.ids, ids)
    exists = found >= 0
    if overrides(program, "on_existing_vertex"):
        current, merged = kind.to_python(live.state.values.take(found[exists])), []
        requested = kind.to_python(values.filter(pa.array(exists)))
        for id, old, new in zip(ids.filter(pa.array(exists)).to_pylist(), current, requested, strict=True):
            with blamed(f"on_existing_vertex failed at vertex {id!r} before superstep {superstep}"):
                merged.append(live.spec.value.check(program.on_existing_vertex(id, old, new)))
        live = live.updated(values=replace_at(live.state.values, found[exists], kind.to_arrow(merged)))
    return live.with_vertices(ids.filter(pa.array(~exists)), values.filter(pa.array(~exists)))
