"""The module `math`. What is not here is called through Python."""

from __future__ import annotations

import decimal
import fractions
import math
import statistics
import sys
from collections.abc import Callable
from typing import Any

from pregel_dataflow.compiler.library.machine import c_call, cast, give_up
from pregel_dataflow.compiler.library.numbers import floor, index, is_finite, product_error, real, sign_of
from pregel_dataflow.compiler.library.ordering import ABSENT
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.library.reflection import each, is_fixed
from pregel_dataflow.compiler.registry import PURE, STAND_INS, T, apart, by_type, replaces, takes_wide
from pregel_dataflow.model.types import INT_MAX

PURE.update(function for function in vars(math).values() if callable(function))
_LARGEST = sys.float_info.max
_AS_IN_C = """
    sqrt cbrt exp exp2 expm1 log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc fabs
"""


def _checked(result: float, argument: float) -> float:
    if not is_finite(result) and (is_finite(argument) or (result != result and argument == argument)):
        give_up("a function of `math` gives a NaN or an infinity")
    return result


def _of_c(name: str) -> Any:
    function = f"llvm.{name}.f64" if name in ("sqrt", "fabs") else name
    return lambda x: _checked(c_call(function, float, real(x)), real(x))


STAND_INS.update({getattr(math, name): _of_c(name) for name in _AS_IN_C.split()})


@replaces(math.log)
def log(x: Any, base: Any = None) -> Any:
    result = _checked(c_call("log", float, real(x)), real(x))
    return result if base is None else result / log(base)


@replaces(math.pow)
def power(x: Any, y: Any) -> Any:
    result = c_call("pow", float, real(x), real(y))
    if not is_finite(result) and is_finite(real(x)) and is_finite(real(y)):
        give_up("a function of `math` gives a NaN or an infinity")
    return result


@replaces(math.atan2)
def atan2(y: Any, x: Any) -> Any:
    return c_call("atan2", float, real(y), real(x))


@replaces(math.copysign)
def copysign(x: Any, y: Any) -> Any:
    return sign_of(real(x), real(y))


@replaces(math.radians)
def radians(x: Any) -> Any:
    return real(x) * (math.pi / 180.0)


@replaces(math.degrees)
def degrees(x: Any) -> Any:
    return real(x) * (180.0 / math.pi)


def _to_whole(function: Any, of_float: Any) -> Any:
    name = f"__{function.__name__}__"

    @by_type
    def apply(x: Any) -> Any:
        if isinstance(x, (int, float)):
            return +x if isinstance(x, int) else int(of_float(float(x)))
        return (
            getattr(x, name)() if isinstance(x, (decimal.Decimal, fractions.Fraction)) else through_python(function, x)
        )

    return apply


STAND_INS[math.floor] = _to_whole(math.floor, floor)
STAND_INS[math.ceil] = _to_whole(math.ceil, lambda x: -floor(-x))
STAND_INS[math.trunc] = _to_whole(math.trunc, float)


def _remainder_of_c(name: str) -> Any:
    def apply(x: Any, y: Any) -> Any:
        result = c_call(name, float, real(x), real(y))
        if isnan(result) and not isnan(x) and not isnan(y):
            raise ValueError
        return result

    return apply


STAND_INS.update({math.fmod: _remainder_of_c("fmod"), math.remainder: _remainder_of_c("remainder")})


@replaces(math.modf)
@apart
def modf(x: Any) -> Any:
    x = real(x)
    whole = sign_of(floor(abs(x)), x)
    return sign_of(0.0 if whole == x else x - whole, x), whole


@replaces(math.frexp)
@apart
def frexp(x: Any) -> Any:
    x = real(x)
    if not x or not is_finite(x):
        return x, 0
    exponent = int(c_call("logb", float, x)) + 1
    return c_call("ldexp", float, x, -exponent), exponent


@replaces(math.ldexp)
@by_type
def ldexp(x: Any, i: Any) -> Any:
    if type(i) is int and -5000 < i < 5000 and is_finite(result := c_call("ldexp", float, real(x), i)):
        return result
    return through_python(math.ldexp, x, i)


@replaces(math.nextafter)
def nextafter(x: Any, y: Any) -> Any:
    return c_call("nextafter", float, real(x), real(y))


@replaces(math.ulp)
@apart
def ulp(x: Any) -> Any:
    x = abs(real(x))
    if not is_finite(x):
        return x
    return nextafter(x, math.inf) - x if x < _LARGEST else x - nextafter(x, 0.0)


@replaces(math.isnan)
def isnan(x: Any) -> Any:
    return real(x) != real(x)


@replaces(math.isinf)
def isinf(x: Any) -> Any:
    return abs(real(x)) == math.inf


@replaces(math.isfinite)
def isfinite(x: Any) -> Any:
    return is_finite(real(x))


@replaces(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = real(a), real(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    if a == b or isinf(a) or isinf(b):
        return a == b
    gap = abs(b - a)
    return gap <= abs(real(rel_tol) * b) or gap <= abs(real(rel_tol) * a) or gap <= real(abs_tol)


@replaces(math.prod)
def prod(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@replaces(math.gcd)
def gcd(*numbers: Any) -> Any:
    result = 0
    for number in numbers:
        rest = abs(index(number))
        while rest:
            result, rest = rest, result % rest
    return result


@replaces(math.lcm)
def lcm(*numbers: Any) -> Any:
    result = 1
    for number in numbers:
        result = _lcm_of_two(result, abs(index(number)))
    return result


@apart
def _lcm_of_two(a: int, b: int) -> Any:
    return a and a // gcd(a, b) * b


def _of_counts(function: Any) -> Callable[[T], T]:
    """Registers a function of ints from 0 to INT_MAX. It returns -1 if its result is too large, and Python is asked."""

    def register(native: Any) -> Any:
        @replaces(function)
        @by_type
        @takes_wide
        def apply(n: Any, k: Any = ABSENT) -> Any:
            if _is_count(n) and (k is ABSENT or _is_count(k)):
                result = native(cast(n, int)) if k is ABSENT else native(cast(n, int), cast(k, int))
                if result >= 0:
                    return result
            return through_python(function, n) if k is ABSENT else through_python(function, n, k)

        return apart(native)

    return register


@takes_wide
def _is_count(n: Any) -> bool:
    return type(n) is int and 0 <= n <= INT_MAX


@_of_counts(math.isqrt)
def _isqrt(n: int) -> int:
    root = int(math.sqrt(n))
    return root - (root * root > n)


@_of_counts(math.perm)
def _perm(n: int, k: Any = None) -> int:
    result = int(k is None or k <= n)
    for taken in range(n if k is None else k * result):
        if result > INT_MAX // (n - taken):
            return -1
        result *= n - taken
    return result


@_of_counts(math.factorial)
def _factorial(n: int) -> Any:
    return _perm(n, n)


@_of_counts(math.comb)
def _comb(n: int, k: int) -> int:
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        if float(result) * float(n - taken) > 9e18:
            return -1
        result = result * (n - taken) // (taken + 1)
    return result


# `fsum` and `hypot` work with twice a float's digits and a bound on the error. Python decides if that leaves any doubt.


def _two_sum(a: float, b: float) -> tuple[float, float]:
    """Returns the rounded sum and its error, by Knuth's method."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@replaces(math.fsum)
def fsum(seq: Any) -> Any:
    return _exact_sum([real(x) for x in seq])


@apart
def _exact_sum(terms: list[float]) -> Any:
    high = low = lost = size = 0.0
    for term in terms:
        high, error = _two_sum(high, term)
        low, error = _two_sum(low, error)
        lost, size = lost + abs(error), size + abs(term)
    doubt = lost and 2.0 * lost + abs(low) * 2.0**-51
    if size < 1e300 and high + (low - doubt) == high + (low + doubt):
        return high + low
    return through_python(math.fsum, terms)


@replaces(statistics.fmean)
def fmean(data: Any) -> Any:
    terms = [real(x) for x in data]
    return _exact_sum(terms) / len(terms) if terms else through_python(statistics.fmean, terms)


@replaces(math.hypot)
def hypot(*coordinates: Any) -> Any:
    return _norm(each(real, coordinates) if is_fixed(coordinates) else [real(x) for x in coordinates])


@replaces(math.dist)
@by_type
def dist(p: Any, q: Any) -> Any:
    if is_fixed(p) and is_fixed(q) and len(p) == len(q):
        return _norm(each(lambda x, y: real(x) - real(y), p, q))
    return _norm([real(x) - real(y) for x, y in zip(p, q, strict=True)])


@apart
def _norm(sides: Any) -> Any:
    high = low = 0.0
    for side in sides:
        high, error = _two_sum(high, side * side)
        low += error + product_error(side, side)
    if 1e-200 < high < 1e200 and len(sides) < 10_000:
        root = math.sqrt(high)
        step, doubt = (high - root * root - product_error(root, root) + low) / (2.0 * root), root * 2.0**-70
        if root + (step - doubt) == root + (step + doubt):
            return root + step
    return through_python(math.hypot, *sides) if any(sides) else 0.0
