"""Python's own functions where Numba lacks them, or has them with other rules."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import signature, templates
from numba.extending import intrinsic, lower_builtin, overload

from pregel_dataflow.kernel.compiler.pipeline import GUARDED, TRUSTED, guarded, trusted
from pregel_dataflow.kernel.compiler.structs import Sequence

_UNSET = "unset"
_same = trusted(lambda item: item)


def _is_given(arg: Any) -> bool:
    return isinstance(arg, types.Type) and not isinstance(arg, types.Omitted)


def _indexable(items: Any) -> Any:
    """A function that gives the items in a form with `len` and `[]`."""
    if isinstance(items, (Sequence, types.List, types.UniTuple, types.Array)):
        return _same
    return trusted(lambda items: [item for item in items])  # noqa: C416 - works for all that Numba iterates


def _ordered(items: Any, key: Any) -> None:
    if isinstance(items, types.Set) and _is_given(key):
        raise TypingError("Python orders a set in its own way, which settles ties; use sorted(...) of it")


def _extreme(beats: Any) -> Any:
    def extreme(a: Any, b: Any = _UNSET, c: Any = _UNSET, default: Any = _UNSET, key: Any = _UNSET) -> Any: ...

    @overload(extreme, jit_options=GUARDED, strict=False)
    def choose(a: Any, b: Any = _UNSET, c: Any = _UNSET, default: Any = _UNSET, key: Any = _UNSET) -> Any:
        _ordered(a, key)
        indexable = _indexable(a)
        rank = trusted(lambda key, item: key(item)) if _is_given(key) else trusted(lambda key, item: item)

        def of_two(a, b=_UNSET, c=_UNSET, default=_UNSET, key=_UNSET):  # type: ignore[no-untyped-def]
            return b if beats(rank(key, b), rank(key, a)) else a

        def of_three(a, b=_UNSET, c=_UNSET, default=_UNSET, key=_UNSET):  # type: ignore[no-untyped-def]
            best = b if beats(rank(key, b), rank(key, a)) else a
            return c if beats(rank(key, c), rank(key, best)) else best

        @guarded
        def best_of(items: Any, key: Any) -> Any:
            best = items[0]
            for at in range(1, len(items)):
                if beats(rank(key, items[at]), rank(key, best)):
                    best = items[at]
            return best

        def of_all(a, b=_UNSET, c=_UNSET, default=_UNSET, key=_UNSET):  # type: ignore[no-untyped-def]
            return best_of(indexable(a), key)

        def of_any(a, b=_UNSET, c=_UNSET, default=_UNSET, key=_UNSET):  # type: ignore[no-untyped-def]
            items = indexable(a)
            return best_of(items, key) if len(items) else default

        return of_three if _is_given(c) else of_two if _is_given(b) else of_any if _is_given(default) else of_all

    vars(extreme)["mixes_its_arguments"] = True
    return extreme


def _sum(items: Any, start: Any = 0) -> Any: ...


vars(_sum)["mixes_its_arguments"] = True


@overload(_sum, jit_options=GUARDED, strict=False)
def _choose_sum(items: Any, start: Any = 0) -> Any:
    indexable = _indexable(items)

    def total(items, start=0):  # type: ignore[no-untyped-def]
        result = start
        for item in indexable(items):
            result = result + item
        return result

    return total


def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _sorted(items: Any, key: Any = _UNSET, reverse: bool = False) -> Any: ...


@overload(_sorted, jit_options=TRUSTED | {"forceinline": False}, strict=False)
def _choose_sorted(items: Any, key: Any = _UNSET, reverse: Any = False) -> Any:
    _ordered(items, key)
    rank = trusted(lambda key, item: key(item)) if _is_given(key) else trusted(lambda key, item: item)

    def merge_sort(items, key=_UNSET, reverse=False):  # type: ignore[no-untyped-def]
        """Stable, as Python's is and Numba's is not."""
        source = [item for item in items]  # noqa: C416
        target, count, run = source.copy(), len(source), 1
        while run < count:
            for low in range(0, count, 2 * run):
                left, middle, high = low, min(low + run, count), min(low + 2 * run, count)
                right = middle
                for at in range(low, high):
                    from_right = left == middle
                    if left < middle and right < high:
                        a, b = rank(key, source[left]), rank(key, source[right])
                        from_right = a < b if reverse else b < a
                    target[at] = source[right if from_right else left]
                    left, right = left + (not from_right), right + from_right
            source, target, run = target, source, 2 * run
        return source

    return merge_sort


@overload(bool, jit_options=TRUSTED, strict=False)
def _truth_of_optional(x: Any) -> Any:
    if isinstance(x, types.Optional):
        return lambda x: x is not None and bool(_present(x))
    return None


@overload(float, jit_options=TRUSTED, strict=False)
def _float_of_bool(x: Any) -> Any:
    return (lambda x: 1.0 if x else 0.0) if isinstance(x, types.Boolean) else None


def _accept_optional(convert: Any) -> None:
    """An input value may be None, and `initial_value` often converts it."""

    def of_optional(x):  # type: ignore[no-untyped-def]
        if x is None:
            raise TypeError
        return convert(_present(x))

    overload(convert, jit_options=GUARDED)(lambda x: of_optional if isinstance(x, types.Optional) else None)


for _convert in (float, int, list, np.array, np.asarray):
    _accept_optional(_convert)


@intrinsic
def _present(_: Any, optional: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, optional.type, context.make_helper(builder, optional, args[0]).data)

    return optional.type(optional), emit


BUILTINS = {
    "min": _extreme(guarded(lambda a, b: a < b)),
    "max": _extreme(guarded(lambda a, b: a > b)),
    "sum": _sum,
    "any": trusted(_any),
    "all": trusted(_all),
    "sorted": _sorted,
}


@templates.infer_getattr
class _NamedTupleAttributes(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def resolve__replace(self, old: Any) -> Any:
        class Template(templates.AbstractTemplate):
            key = "namedtuple._replace"
            prefer_literal = True

            def generic(self, args: Any, kws: Any) -> Any:
                if args or not set(kws) <= set(old.fields):
                    return None
                # An argument for each field, with a dummy for those that stay.
                given = [kws.get(name, types.Omitted(None)) for name in old.fields]
                fields = [
                    _replacing(self.context, kind, kws.get(name)) for name, kind in zip(old.fields, old, strict=True)
                ]
                parameters = [
                    inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
                    for name in old.fields
                ]
                new = types.BaseTuple.from_types(fields, old.instance_class)
                return signature(new, *given, recvr=old).replace(pysig=inspect.Signature(parameters))

        return types.BoundFunction(Template, old)


def _replacing(typing_context: Any, old: Any, given: Any) -> Any:
    """Keeps a field's type where that loses nothing, so that a variable can hold the tuple before and after."""
    if given is None:
        return old
    inner = old.type if isinstance(old, types.Optional) else old
    widens = isinstance(given, types.Literal) and typing_context.unify_pairs(inner, given) == inner
    return old if widens or given == inner or (given == types.none and inner != old) else types.unliteral(given)


@lower_builtin("namedtuple._replace", types.BaseNamedTuple, types.VarArg(types.Any))
def _replace(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kept, new = cgutils.unpack_tuple(builder, args[0]), sig.return_type
    parts = [
        old if isinstance(given, types.Omitted) else context.cast(builder, value, given, wanted)
        for old, value, given, wanted in zip(kept, args[1:], sig.args[1:], new, strict=True)
    ]
    return impl_ret_borrowed(context, builder, new, context.make_tuple(builder, new, parts))
