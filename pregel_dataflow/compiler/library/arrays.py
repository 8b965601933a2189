"""NumPy's arrays. Each cell is a word, whatever the dtype."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from pregel_dataflow.compiler.frame import CHANGES, SHARING
from pregel_dataflow.compiler.library.columns import View
from pregel_dataflow.compiler.library.machine import (
    cast,
    flag,
    give_up,
    peek,
    poke,
    raise_flag,
    refuse,
    set_word,
    unchecked,
    word,
)
from pregel_dataflow.compiler.library.memory import allocate, indices, plus, tick
from pregel_dataflow.compiler.library.numbers import NUMBER
from pregel_dataflow.compiler.library.positions import Slice, position
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import each, is_fixed
from pregel_dataflow.compiler.library.shapes import (
    as_shape,
    broadcast,
    dense,
    nesting,
    promoted,
    result_scalar,
    scalar_of,
    stretched,
    walk,
)
from pregel_dataflow.compiler.registry import PURE, Plain, by_type, replaces, seldom, stands_for

PURE.update([np.dtype, np.can_cast, np.issubdtype])
MOST_STEPS = 6000
"""NumPy is faster at a product or a reduction of floats that takes more steps, even with the cost of calling it."""


def new_array(shape: Any, scalar: Any) -> Any:
    size, strides = dense(shape)
    tick(size >> 3)
    return Array(allocate(size), shape, strides, scalar, word(SHARING))


def _shape_of(items: Any, depth: int) -> Any:
    if isinstance(items, Array):
        return items.shape
    if depth == 0:
        return ()
    if not isinstance(items, (list, tuple, range)) or (depth > 1 and not items):
        give_up()
    return (len(items), *(_shape_of(items[0], depth - 1) if depth > 1 else ()))


@by_type
def _leaves(items: Any, shape: Any) -> Iterator[Any]:
    if not shape:
        if not isinstance(items, NUMBER):
            give_up()
        yield items
    else:
        if isinstance(items, NUMBER) or len(items) != shape[0]:
            give_up()
        for item in items:
            yield from _leaves(item, shape[1:])


@by_type
def _wider(scalar: Any, number: Any) -> Any:
    return promoted(scalar, type(number))


@by_type
def _filled(items: Any, shape: Any, scalar: Any) -> Any:
    made = new_array(shape, np.float64 if scalar is None else scalar)
    for at, number in enumerate(_leaves(items, shape)):
        poke(made.address, at, cast(number, made.scalar))
    return made


@replaces(np.array)
@by_type
def array(object: Any, dtype: Any = None) -> Any:
    if isinstance(object, Array):
        return object.astype(object.scalar if dtype is None else dtype)
    if not isinstance(object, (list, tuple, range)):
        if object is None:
            give_up()
        refuse("an array of {} does not compile; give a list", object)
    items = list(object) if isinstance(object, View) else object
    shape, scalar = _shape_of(items, nesting(items)), None if dtype is None else scalar_of(dtype)
    if dtype is None:
        if 0 in shape[1:]:
            give_up("an array has empty rows")
        for number in _leaves(items, shape):
            scalar = _wider(scalar, number)
    return _filled(items, shape, scalar)


@replaces(np.asarray, np.asanyarray)
@by_type
def asarray(a: Any, dtype: Any = None) -> Any:
    return a if isinstance(a, Array) and (dtype is None or scalar_of(dtype) is a.scalar) else array(a, dtype)


@by_type
def operand(x: Any) -> Any:
    return x if isinstance(x, NUMBER) else asarray(x)


def _common_shape(operands: Any) -> Any:
    if not operands:
        return ()
    return broadcast(operands[0].shape if isinstance(operands[0], Array) else (), _common_shape(operands[1:]))


def fill(target: Any, function: Any, operands: Any) -> Any:
    """Sets each cell of `target` to a function of the operands' cells, with broadcasting. Returns `target`."""
    starts = each(lambda x: x.address if isinstance(x, Array) else 0, operands)
    layouts = each(lambda x: (x.shape, x.strides) if isinstance(x, Array) else ((), ()), operands)
    strides = each(lambda layout: stretched(layout[0], layout[1], target.shape), layouts)
    for here in walk(target.shape, (target.address, *starts), (target.strides, *strides)):
        cells = each(lambda x, address: peek(address, 0, x.scalar) if isinstance(x, Array) else x, operands, here[1:])
        poke(here[0], 0, cast(function(*cells), target.scalar))
    return target


@by_type
def cell_by_cell(model: Any, function: Any, *operands: Any) -> Any:
    """Applies `function` elementwise. NumPy's function `model` gives the result's type.

    The operands are cast to that type first, unless it is bool or `model` is `np.where`.
    """
    return _cell_by_cell(model, function, *each(operand, operands))


@by_type
def _cell_by_cell(model: Any, function: Any, *operands: Any) -> Any:
    scalar, shape = result_scalar(model, *operands), _common_shape(operands)

    def of_cells(*cells: Any) -> Any:
        return function(*(cells if scalar is np.bool_ or model is np.where else each(lambda x: cast(x, scalar), cells)))

    return fill(new_array(shape, scalar), of_cells, operands) if shape else cast(of_cells(*operands), scalar)


@by_type
def store_result(target: Any, result: Any) -> Any:
    if not np.can_cast(result.scalar if isinstance(result, Array) else type(result), target.scalar, "same_kind"):
        raise TypeError
    return fill(target.writable(), same, (result,))


def same(x: Any) -> Any:
    return x


def _takes(other: Any) -> bool:
    return isinstance(other, (*NUMBER, complex, Array, list, tuple, range))


def _power(a: Any, b: Any) -> Any:
    return a * a if b == 2 else a**b


def _operators(model: Any, function: Any = None) -> Any:
    function = function or model
    return (
        lambda self, other: cell_by_cell(model, function, self, other) if _takes(other) else give_up(),
        lambda self, other: cell_by_cell(model, function, other, self) if _takes(other) else give_up(),
        lambda self, other: store_result(self, cell_by_cell(model, function, self, other)),
    )


def _method(function: Any) -> Any:
    return lambda self, axis=None: function(self, axis)


@stands_for(np.ndarray)
class Array(Plain):
    address: int
    shape: Any
    strides: Any
    scalar: Any
    shared: int

    __hash__ = None  # type: ignore[assignment]

    def writable(self) -> Any:
        if self.shared != word(SHARING):
            give_up("an array in a field or a global is changed")
        if flag("arrays ahead"):
            set_word(CHANGES, plus(word(CHANGES), 1))
        return self

    def _view(self, address: int, shape: Any, strides: Any) -> Any:
        return Array(address, shape, strides, self.scalar, self.shared) if shape else peek(address, 0, self.scalar)

    @property
    def dtype(self) -> Any:
        return np.dtype(self.scalar)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return dense(self.shape)[0] >> 3

    @property
    def T(self) -> Any:
        return self._view(self.address, self.shape[::-1], self.strides[::-1])

    def __len__(self) -> Any:
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            give_up()
        return bool(peek(self.address, 0, self.scalar))

    def _at(self, at: int) -> Any:
        return self._view(plus(self.address, unchecked("mul", at, self.strides[0])), self.shape[1:], self.strides[1:])

    def __iter__(self) -> Iterator[Any]:
        for at in indices(self.shape[0]):
            yield self._at(at)

    def cells(self) -> Iterator[Any]:
        for (address,) in walk(self.shape, (self.address,), (self.strides,)):
            yield peek(address, 0, self.scalar)

    def __contains__(self, item: Any) -> Any:
        return bool((self == item).any())

    def _place(self, key: Any, address: int, shape: Any, strides: Any) -> Any:
        if not key:
            return address, shape, strides
        if key[0] is None:
            address, inner, steps = self._place(key[1:], address, shape, strides)
            return address, (1, *inner), (0, *steps)
        if not shape:
            raise IndexError
        if not isinstance(key[0], Slice):
            if not isinstance(key[0], (int, np.integer)) or isinstance(key[0], bool):
                refuse("indexing an array with {} in this place does not compile", key[0])
            start = plus(address, unchecked("mul", position(key[0], shape[0]), strides[0]))
            return self._place(key[1:], start, shape[1:], strides[1:])
        first, step, count = key[0].within(shape[0])
        address, inner, steps = self._place(key[1:], address + first * strides[0], shape[1:], strides[1:])
        return address, (count, *inner), (step * strides[0], *steps)

    @by_type
    def _rows(self, key: Any) -> Any:
        if key.scalar is not np.bool_:
            return [position(at, self.shape[0]) for at in key]
        if len(key) != self.shape[0]:
            give_up()
        return [at for at in indices(len(key)) if key[at]]

    @by_type
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, (Array, list)):
            return self._view(*self._place(key if is_fixed(key) else (key,), self.address, self.shape, self.strides))
        if nesting(key) > 1:
            return through_python(np.ndarray.__getitem__, self, key)
        rows = self._rows(asarray(key))
        made = new_array((len(rows), *self.shape[1:]), self.scalar)
        for at, row in enumerate(rows):
            made[at] = self._at(row)
        return made

    @by_type
    def __setitem__(self, key: Any, value: Any) -> None:
        value = value if isinstance(value, NUMBER) else array(value, self.scalar)  # copied, as it may overlap self
        if isinstance(key, (Array, list)):
            if nesting(key) > 1 or (self.ndim > 1 and isinstance(value, Array)):
                refuse("this assignment to chosen cells of a matrix does not compile; use numpy.where")
            rows = self._rows(asarray(key))
            values = fill(new_array((len(rows),), self.scalar), same, (_python_number(value),))
            for at, row in enumerate(rows):
                self[row] = values._at(at)
        else:
            address, shape, strides = self._place(
                key if is_fixed(key) else (key,), self.address, self.shape, self.strides
            )
            fill(Array(address, shape, strides, self.scalar, self.shared).writable(), same, (_python_number(value),))

    def fill(self, value: Any) -> None:
        self[:] = value

    def astype(self, dtype: Any) -> Any:
        return fill(new_array(self.shape, scalar_of(dtype)), same, (self,))

    def copy(self) -> Any:
        return self.astype(self.scalar)

    def tolist(self) -> Any:
        return [row.item() if self.ndim == 1 else row.tolist() for row in self]

    def item(self) -> Any:
        if self.size != 1:
            give_up()
        return peek(self.address, 0, self.scalar).item()

    def flatten(self) -> Any:
        return self.copy().reshape(-1)

    def ravel(self) -> Any:
        return self.reshape(-1)

    def reshape(self, *given: Any) -> Any:
        shape = as_shape(given[0] if len(given) == 1 else given)
        known = dense(each(lambda size: 1 if size == -1 else size, shape))[0] >> 3
        if shape.count(-1) > 1:
            give_up()
        shape = each(lambda size: (self.size // known if known else give_up()) if size == -1 else size, shape)
        size, strides = dense(shape)
        if size != 8 * self.size:
            give_up()
        if self.strides == dense(self.shape)[1]:
            return self._view(self.address, shape, strides)
        # NumPy may give a view or a copy here, so the result is made read-only.
        return Array(self.copy().address, shape, strides, self.scalar, -1)

    def dot(self, b: Any) -> Any:
        return self * b if isinstance(b, NUMBER) else self @ b

    def __matmul__(self, other: Any) -> Any:
        return _product(self, asarray(other))

    def __rmatmul__(self, other: Any) -> Any:
        return _product(asarray(other), self)

    def __neg__(self) -> Any:
        return cell_by_cell(operator.neg, operator.neg, self)

    def __abs__(self) -> Any:
        return cell_by_cell(abs, abs, self)

    def __invert__(self) -> Any:
        return cell_by_cell(operator.invert, operator.invert, self)

    def sort(self) -> None:
        self[:] = np.sort(self)  # type: ignore[call-overload]

    def clip(self, low: Any, high: Any) -> Any:
        return np.clip(self, low, high)  # type: ignore[call-overload]

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __mul__, __rmul__, __imul__ = _operators(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(np.power, _power)
    __and__, __rand__, __iand__ = _operators(operator.and_)
    __or__, __ror__, __ior__ = _operators(operator.or_)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _operators(operator.rshift)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = (
        _operators(getattr(operator, x))[0] for x in ("eq", "ne", "lt", "le", "gt", "ge")
    )
    sum, prod, mean, min, max, argmin, argmax, any, all = map(
        _method, [np.sum, np.prod, np.mean, np.min, np.max, np.argmin, np.argmax, np.any, np.all]
    )


@by_type
def _python_number(value: Any) -> Any:
    """Converts a NumPy scalar to a Python number, so that storing it in too small a cell fails and does not wrap."""
    return value.item() if isinstance(value, np.generic) and not isinstance(value, np.uint64) else value


@stands_for(np.ndarray)
class Lent(Array):
    """An array that Python reads in place, without a copy. The function that gets it must not keep it."""


@seldom
def by_numpy(function: Any, *arrays: Any) -> Any:
    """Calls NumPy for large arrays. Only sizes may decide on that, since NumPy rounds differently."""
    return through_python(function, *each(lambda a: Lent(a.address, a.shape, a.strides, a.scalar, a.shared), arrays))


@by_type
def _product(a: Any, b: Any) -> Any:
    if a.ndim > 2 or b.ndim > 2:
        return through_python(np.matmul, a, b)
    if a.shape[-1] != b.shape[0]:
        raise ValueError
    scalar = promoted(a.scalar, b.scalar)
    if issubclass(scalar, np.floating):
        raise_flag("rounding")
        if a.size * (b.shape[1] if b.ndim == 2 else 1) > MOST_STEPS:
            return by_numpy(np.matmul, a, b)
    made = new_array((*a.shape[:-1], *b.shape[1:]), scalar)
    across = (*a.strides[:-1], *each(lambda _: 0, b.shape[1:])), (*each(lambda _: 0, a.shape[:-1]), *b.strides[1:])
    for target, row, column in walk(made.shape, (made.address, a.address, b.address), (made.strides, *across)):
        total = scalar(0)
        for x, y in walk(b.shape[:1], (row, column), (a.strides[-1:], b.strides[:1])):
            total = total + cast(peek(x, 0, a.scalar), scalar) * cast(peek(y, 0, b.scalar), scalar)
        poke(target, 0, total)
    return made._view(made.address, made.shape, made.strides)
