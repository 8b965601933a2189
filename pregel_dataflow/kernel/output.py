"""Reads a finished block as rows of vertices, edges or emitted values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.block import Block, EdgeList
from pregel_dataflow.blocks.ids import Placement, concat
from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.live_block import LiveBlock
from pregel_dataflow.kernel.records import State
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.inference import of_values
from pregel_dataflow.model.spec import Spec
from pregel_dataflow.model.types import Nullable, ValueType, nullable, required


@dataclass(frozen=True)
class Final:
    ids: pa.Array
    state: State


T = TypeVar("T")
Reader: TypeAlias = Callable[[Block | None, Final], T]
"""Gets its block only if it says that it needs it."""


@dataclass(frozen=True)
class View:
    """One table of a result: some id columns, then a value."""

    spec: Spec
    table: Literal["vertices", "edges", "emitted"]
    fields: tuple[str, ...] = ()
    """The fields of the value to keep, if not all."""
    inferred: ValueType | None = None
    """What values declared as `object` turned out to be."""

    @property
    def needs_block(self) -> bool:
        return self.table == "edges"

    @property
    def keys(self) -> tuple[str, ...]:
        return {"vertices": ("id",), "edges": ("src", "dst"), "emitted": ()}[self.table]

    @property
    def whole_kind(self) -> ValueType:
        return {"vertices": self.spec.value, "edges": self.spec.edge, "emitted": self.spec.row}[self.table]

    @property
    def kind(self) -> ValueType:
        record = required(self.whole_kind)
        if not self.fields or not isinstance(record, Record):
            return self.whole_kind
        kinds = tuple(record.fields[record.names.index(name)] for name in self.fields)
        kind = kinds[0] if len(kinds) == 1 else Record(self.fields, kinds)
        return nullable(kind) if isinstance(self.whole_kind, Nullable) else kind

    @property
    def schema(self) -> pa.Schema:
        ids = [pa.array([], self.spec.id.stored)] * len(self.keys)
        return self.published([*ids, self.kind.to_arrow([])]).schema

    def stored(self, block: Block | None, final: Final) -> list[pa.Array]:
        if self.table == "vertices":
            *ids, values = final.ids, final.state.values
        elif self.table == "emitted":
            ids, values = [], concat(final.state.emitted or [self.spec.row.to_arrow([])])
        else:
            assert block
            edges = self._out_edges(block, final.state)
            *ids, values = edges.src, edges.dst, edges.filled_values()
        if self.fields:
            parts = dict(zip((field.name for field in values.type), values.flatten(), strict=True))
            kept = [parts[name] for name in self.fields]
            values = kept[0] if len(kept) == 1 else pa.StructArray.from_arrays(kept, self.fields, mask=values.is_null())
        return [*ids, values]

    def public(self, block: Block | None, final: Final) -> pa.RecordBatch:
        return self.published(self.stored(block, final))

    def published(self, stored: list[pa.Array]) -> pa.RecordBatch:
        """A record's fields become columns of their own."""
        *ids, values = stored
        kind = self.inferred or self.kind
        try:
            if self.inferred:
                values = kind.to_arrow([kind.check(value) for value in self.kind.to_python(values)])
            values, ids = kind.publish(values), [self.spec.id.publish(column) for column in ids]
        except OverflowError as error:
            raise PregelError(f"a value does not fit a table: {error}. to_list() gives it exactly") from None
        except pa.ArrowInvalid as error:
            raise PregelError(f"an id does not fit {self.spec.id.public}: {error}. Make the input's ids long") from None
        record = required(kind)
        names, columns = (record.names, values.flatten()) if isinstance(record, Record) else (["value"], [values])
        names = [f"value_{name}" if name.casefold() in self.keys else name for name in names]
        return pa.RecordBatch.from_arrays([*ids, *columns], [*self.keys, *names])

    def witnesses(self, block: Block | None, final: Final) -> pa.Array:
        """A few objects that together have all the shapes that occur in this block."""
        column = self.stored(block, final)[-1]
        rows = {_shape(value): row for row, value in enumerate(self.kind.to_python(column))}
        return column.take(pa.array(rows.values(), pa.int64()))

    def _out_edges(self, block: Block, state: State) -> EdgeList:
        edges = LiveBlock(self.spec, Placement(1), block, state).topology.edge_list()
        if edges.incoming is None:
            return edges
        if self.spec.program.direction == "in":
            return EdgeList(edges.dst, edges.src, edges.values)
        return edges.take(np.flatnonzero(~edges.incoming))


def _shape(value: Any) -> Any:
    """Equal for values that `of_values` cannot tell apart."""
    if isinstance(value, dict):
        return dict, _shape(list(value)), _shape(list(value.values()))
    if isinstance(value, tuple):
        return type(value), *map(_shape, value)
    if isinstance(value, (list, set, frozenset)):
        return type(value), frozenset(map(_shape, value))
    kind = of_values([value])
    return (kind, _shape(tuple(kind.parts(value)))) if isinstance(kind, Record) else kind
