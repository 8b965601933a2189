"""Stand-ins for NumPy's functions. Other functions, and other arguments to these, are called through Python."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pregel_dataflow.compiler.library.arrays import (
    MOST_STEPS,
    Array,
    asarray,
    by_numpy,
    cell_by_cell,
    fill,
    new_array,
    operand,
    same,
    store_result,
)
from pregel_dataflow.compiler.library.machine import c_call, cast, give_up, raise_flag, refuse
from pregel_dataflow.compiler.library.memory import indices
from pregel_dataflow.compiler.library.numbers import NUMBER, REAL, index, is_finite
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import is_constant
from pregel_dataflow.compiler.library.shapes import as_shape, promoted, result_scalar, scalar_of
from pregel_dataflow.compiler.registry import STAND_INS, apart, by_type, replaces

_MOST_SORTED, _MOST_UNKNOWNS = 150, 28
"""Above these sizes NumPy is faster, even with the cost of calling it."""


@replaces(np.full)
@by_type
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = fill_value if isinstance(fill_value, NUMBER) else asarray(fill_value)
    scalar = scalar_of(dtype if dtype is not None else value.scalar if isinstance(value, Array) else type(value))
    return fill(new_array(as_shape(shape), scalar), same, (value,))


@replaces(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = float) -> Any:
    return full(shape, 0, dtype)


@replaces(np.ones)
def ones(shape: Any, dtype: Any = float) -> Any:
    return full(shape, 1, dtype)


@replaces(np.full_like)
@by_type
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return (
        full(a.shape, fill_value, a.scalar if dtype is None else dtype)
        if isinstance(a, Array)
        else full_like(asarray(a), fill_value, dtype)
    )


@replaces(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 0, dtype)


@replaces(np.ones_like)
def ones_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 1, dtype)


@replaces(np.eye)
def eye(N: int, *, dtype: Any = float) -> Any:
    made = zeros((N, N), dtype)
    for at in indices(index(N)):
        made[at, at] = 1
    return made


STAND_INS[np.identity] = lambda n, dtype=float: eye(n, dtype=dtype)
STAND_INS[np.copy] = lambda a: asarray(a).copy()
STAND_INS[np.dot] = lambda a, b: np.multiply(a, b) if isinstance(a, NUMBER) else asarray(a).dot(b)
STAND_INS[np.matmul] = lambda a, b: asarray(a) @ b
STAND_INS[np.outer] = lambda a, b: asarray(a).ravel()[:, None] * asarray(b).ravel()
STAND_INS[np.transpose] = lambda a: asarray(a).T
STAND_INS[np.ravel] = lambda a: asarray(a).ravel()
STAND_INS[np.reshape] = lambda a, shape: asarray(a).reshape(shape)
STAND_INS[np.shape] = lambda a: asarray(a).shape


@replaces(np.arange)
@by_type
def arange(*bounds: Any, dtype: Any = None) -> Any:
    if isinstance(sum(bounds), int):
        return np.array(range(*bounds), np.int64 if dtype is None else dtype)
    return through_python(np.arange, *bounds, dtype=dtype)


@replaces(np.stack)
@by_type
def stack(arrays: Any, axis: Any = None) -> Any:
    if not len(arrays):
        raise ValueError
    return (
        np.array(arrays)
        if axis is None or (is_constant(axis) and axis == 0)
        else through_python(np.stack, arrays, axis)
    )


@replaces(np.vstack)
def vstack(tup: Any) -> Any:
    return concatenate([row[None, :] if row.ndim == 1 else row for row in map(asarray, tup)])


@replaces(np.concatenate)
def concatenate(arrays: Any, axis: Any = None) -> Any:
    if axis is not None:
        return through_python(np.concatenate, arrays, axis)
    parts, scalar = [asarray(part) for part in arrays], None
    for part in parts:
        scalar = _promoted(scalar, part)
    return _concatenated(parts, scalar)


@by_type
def _promoted(scalar: Any, part: Any) -> Any:
    return promoted(scalar, part.scalar)


@by_type
def _concatenated(parts: Any, scalar: Any) -> Any:
    if scalar is None:
        raise ValueError
    made, at = new_array((sum(len(part) for part in parts), *parts[0].shape[1:]), scalar), 0
    for part in parts:
        if part.shape[1:] != made.shape[1:]:
            raise ValueError
        made[at : at + len(part)] = part
        at += len(part)
    return made


def _universal(model: Any, function: Any) -> None:
    def apply(*operands: Any, out: Any = None) -> Any:
        if len(operands) > count:
            return apply(*operands[:-1], out=operands[-1])
        result = cell_by_cell(model, function, *operands)
        return result if out is None else store_result(out, result)

    count = model.nin
    STAND_INS[model] = apply


def _of_c(name: str) -> Any:
    def apply(x: Any) -> Any:
        if not exact:
            raise_flag("rounding")
        return c_call(name, float, float(x)) if isinstance(x, REAL) else x

    exact = name.startswith("llvm")
    return apply


for _name in ("exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "tanh"):
    _universal(getattr(np, _name), _of_c(_name))
for _name in ("sqrt", "floor", "ceil", "rint"):
    _universal(getattr(np, _name), _of_c(f"llvm.{_name}.f64"))
for _model, _function in {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: abs,
    np.square: lambda x: x * x,
    np.minimum: lambda a, b: a if a < b or a != a else b,
    np.maximum: lambda a, b: a if a > b or a != a else b,
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: is_finite(float(x)),
    np.isinf: lambda x: abs(float(x)) == np.inf,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.logical_and: lambda a, b: bool(a) and bool(b),
    np.logical_or: lambda a, b: bool(a) or bool(b),
    np.logical_not: operator.not_,
}.items():
    _universal(_model, _function)


@replaces(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices or isinstance(condition, NUMBER):
        return through_python(np.where, condition, *choices)
    return cell_by_cell(np.where, lambda test, a, b: a if test else b, condition, *choices)


@replaces(np.clip)
def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _reduction(model: Any, of_cells: Any) -> None:
    """Registers a stand-in for the NumPy reduction `model`. `of_cells` takes an array and the result's type."""

    @by_type
    def reduce(a: Any, axis: Any = None) -> Any:
        if not isinstance(a, Array):
            return through_python(model, a, axis) if isinstance(a, NUMBER) else reduce(asarray(a), axis)
        scalar = result_scalar(model, a)
        if axis is None or (a.ndim == 1 and is_constant(axis) and axis in (0, -1)):
            if a.scalar is np.float64 and a.size > MOST_STEPS:
                return by_numpy(model, a)
            return cast(of_cells(a, scalar), scalar)
        if a.ndim != 2 or not is_constant(axis) or axis not in (0, 1, -1):
            return through_python(model, a, axis)
        if not a.size:
            give_up()
        return np.array([of_cells(line, scalar) for line in (a.T if axis == 0 else a)], scalar)

    STAND_INS[model] = reduce


def _total(a: Any, scalar: Any) -> Any:
    if issubclass(scalar, np.floating):
        raise_flag("rounding")
    total = scalar(0)
    for cell in a.cells():
        total = total + cast(cell, scalar)
    return total


def _product(a: Any, scalar: Any) -> Any:
    if issubclass(scalar, np.floating):
        raise_flag("rounding")
    total = scalar(1)
    for cell in a.cells():
        total = total * cast(cell, scalar)
    return total


def _best(a: Any, beats: Any) -> Any:
    """Returns the position and value of the first NaN or, if there is none, of the first best cell."""
    if not a.size:
        raise ValueError
    place, best = 0, next(a.cells())
    for at, cell in enumerate(a.cells()):
        if best == best and (beats(cell, best) or cell != cell):
            place, best = at, cell
    return place, best


_reduction(np.sum, _total)
_reduction(np.prod, _product)
_reduction(np.mean, lambda a, scalar: _total(a, scalar) / scalar(a.size))
_reduction(np.argmin, lambda a, _: _best(a, operator.lt)[0])
_reduction(np.argmax, lambda a, _: _best(a, operator.gt)[0])
_reduction(np.any, lambda a, _: any(a.cells()))
_reduction(np.all, lambda a, _: all(a.cells()))
for _least in (np.min, np.amin):
    _reduction(_least, lambda a, _: _best(a, operator.lt)[1])
for _most in (np.max, np.amax):
    _reduction(_most, lambda a, _: _best(a, operator.gt)[1])


@replaces(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    return np.mean(a, axis) if weights is None else _weighted_mean(operand(a), axis, operand(weights))


@by_type
def _weighted_mean(a: Any, axis: Any, weights: Any) -> Any:
    if isinstance(a, Array) and isinstance(weights, Array) and weights.ndim == 1 and a.ndim <= 2:
        is_along_rows = (axis is None and a.ndim == 1) or (is_constant(axis) and axis == 0)
        if is_along_rows and promoted(a.scalar, weights.scalar) is not np.float32 and len(a) == len(weights):
            weights = weights.astype(float)
            if not (total := weights.sum()):
                raise ZeroDivisionError
            return weights @ a / total
    return through_python(np.average, a, axis, weights)


@replaces(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or not isinstance(val, NUMBER):
        refuse("fill_diagonal does not compile but for a matrix and a number; use a loop")
    for at in indices(min(a.shape)):
        a[at, at] = val


@replaces(np.array_equal)
def array_equal(a1: Any, a2: Any) -> bool:
    a, b = asarray(a1), asarray(a2)
    return a.shape == b.shape and bool((a == b).all())


@replaces(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> bool:
    return bool(np.all((np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (np.add(a, 0.0) == b)))


@replaces(np.sort)
@by_type
def sort(a: Any) -> Any:
    if not isinstance(a, Array) or a.ndim > 1 or len(a) > _MOST_SORTED or np.isnan(a).any():  # type: ignore[call-overload]
        return through_python(np.sort, a)
    return np.array(sorted(a), a.scalar)


@replaces(np.linalg.norm)
@by_type
def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if ord is not None or not isinstance(x, Array):
        return through_python(np.linalg.norm, x, ord, axis)
    x = x if issubclass(x.scalar, np.floating) else x.astype(float)
    return np.sqrt(np.sum(x * x, axis))


@replaces(np.linalg.solve)
@by_type
def solve(a: Any, b: Any) -> Any:
    if not (isinstance(a, Array) and isinstance(b, Array) and a.ndim == 2 and b.ndim == 1):
        return through_python(np.linalg.solve, a, b)
    raise_flag("rounding")
    if a.shape != (len(b), len(b)):
        give_up()
    if len(b) > _MOST_UNKNOWNS:
        return by_numpy(np.linalg.solve, a, b)
    solution = _eliminate(a.astype(float), b.astype(float))
    return solution.astype(np.float32) if a.scalar is b.scalar is np.float32 else solution


@apart
def _eliminate(a: Any, b: Any) -> Any:
    """Solves by Gaussian elimination with partial pivoting. A nearly singular matrix is left to NumPy."""
    size, scale = len(b), np.max(np.abs(a)) if len(b) else 0.0
    for top in indices(size):
        best = top + int(np.argmax(np.abs(a[top:, top])))
        if not abs(a[best, top]) > 1e-13 * scale:
            give_up("a matrix is singular, or nearly so")
        for column in indices(size, top):
            a[top, column], a[best, column] = a[best, column], a[top, column]
        b[top], b[best] = b[best], b[top]
        for row in indices(size, top + 1):
            factor = a[row, top] / a[top, top]
            for column in indices(size, top + 1):
                a[row, column] -= factor * a[top, column]
            b[row] -= factor * b[top]
    for row in range(size - 1, -1, -1):
        b[row] = (b[row] - a[row, row + 1 :] @ b[row + 1 :]) / a[row, row]
    return b
