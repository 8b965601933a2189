"""Operations on stored columns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.ids import Array
from pregel_dataflow.errors import ProgramError
from pregel_dataflow.model.composites import Record
from pregel_dataflow.model.types import FLOAT, INT, Nullable, Scalar, ValueType, nullable, required


def rows_at(column: pa.Array, positions: Array) -> pa.Array:
    """`take`, for distinct rising positions."""
    return column if len(positions) == len(column) else column.take(positions)


def replace_at(column: pa.Array, positions: Array, replacements: pa.Array) -> pa.Array:
    """A copy of the column with new values at distinct rising positions."""
    if len(positions) == len(column):
        return replacements
    if not len(positions):
        return column
    if column.type in (INT.stored, FLOAT.stored) and not column.null_count + replacements.null_count:
        numbers = column.to_numpy().copy()
        numbers[positions] = replacements.to_numpy()
        return pa.array(numbers)
    sources = np.arange(len(column))
    sources[positions] = np.arange(len(column), len(column) + len(positions))
    return pa.concat_arrays([column, replacements]).take(sources)


def convert(column: pa.Array, old: ValueType, new: ValueType, name_row: Callable[[int], str]) -> pa.Array:
    """An input column in the type that the program declares."""
    if (converted := _cast(column, old, new)) is not None:
        return converted
    values = nullable(old).to_python(column)
    for row, value in enumerate(values):
        try:
            values[row] = new.check(value)
        except (TypeError, OverflowError) as error:
            raise ProgramError(f"the input value of {name_row(row)} does not fit: {error}") from None
    return new.to_arrow(values)


def _cast(column: pa.Array, old: ValueType, new: ValueType) -> pa.Array | None:
    """The same, if it takes no look at each value."""
    if column.null_count and not isinstance(new, Nullable):
        return None
    old, new = required(old), required(new)
    if old == new or (isinstance(old, Scalar) and isinstance(new, Scalar) and old.python is new.python):
        return column
    if old == INT and new == FLOAT:
        return column.cast(new.stored, safe=False)
    if isinstance(old, Record) and isinstance(new, Record) and old.is_tuple and old.names == new.names:
        parts = list(map(_cast, column.flatten(), old.fields, new.fields))
        if parts and all(part is not None for part in parts):
            return pa.StructArray.from_arrays(parts, new.names, mask=column.is_null())
    return None
