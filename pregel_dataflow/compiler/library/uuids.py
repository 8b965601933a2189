"""UUIDs, as two words that sort in the same order. Python is called for all but comparing and hashing."""

from __future__ import annotations

import operator
import uuid
from typing import Any

import numpy as np

from pregel_dataflow.compiler.library.machine import bits_as, unchecked, widened
from pregel_dataflow.compiler.library.python_calls import through_python
from pregel_dataflow.compiler.registry import Plain, replaces, stands_for
from pregel_dataflow.model import exact
from pregel_dataflow.model.types import INT_MIN

_MODULUS = 2**61 - 1


def _comparison(test: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        return test((self.high, self.low), (other.high, other.low)) if isinstance(other, Uuid) else NotImplemented

    return compare


def _reduced(half: int) -> Any:
    word = half ^ INT_MIN
    return ((word & _MODULUS) + unchecked("lshr", word, 61)) % _MODULUS


@stands_for(uuid.UUID)
class Uuid(Plain):
    high: int
    low: int

    __eq__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, [operator.eq, operator.lt, operator.le, operator.gt, operator.ge]
    )

    def __hash__(self) -> Any:
        high = _reduced(self.high)  # its weight is 2**64, which is 8 modulo _MODULUS
        return (((unchecked("shl", high, 3) & _MODULUS) | high >> 58) + _reduced(self.low)) % _MODULUS

    def __str__(self) -> Any:
        return through_python(str, self)

    def __int__(self) -> Any:
        return self.int

    def __getattr__(self, name: str) -> Any:
        number = ((widened(self.high) + 2**63) << 64) + (widened(self.low) + 2**63)
        return getattr(through_python(uuid.UUID, int=number), name)


replaces(exact.uuid_of)(lambda high, low: Uuid(high, low))
replaces(exact.halves_of)(lambda value: (value.high, value.low))
replaces(exact.as_signed)(lambda value: bits_as(int, value))
replaces(exact.as_unsigned)(lambda word: bits_as(np.uint64, word))
