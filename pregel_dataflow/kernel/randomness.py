"""The stream behind `vertex.random()`: SplitMix64, on ints that stand for 64-bit words."""

from __future__ import annotations

_MASK = 2**64 - 1
_GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15 - 2**64, 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64


def plus(a: int, b: int) -> int:
    return (a + b) & _MASK


def times(a: int, b: int) -> int:
    return (a * b) & _MASK


def shifted(a: int, bits: int) -> int:
    return a >> bits


def _scramble(x: int) -> int:
    x = times(x ^ shifted(x, 30), _FIRST)
    x = times(x ^ shifted(x, 27), _SECOND)
    return x ^ shifted(x, 31)


def stream_key(seed: int, superstep: int, initializing: bool, round: int = 0) -> int:
    """`round` counts a monotone program's extra calls within the superstep."""
    key = _scramble(plus(_scramble(plus(seed, _GOLDEN)), 2 * superstep + initializing))
    return _scramble(plus(key, times(round, _GOLDEN))) if round else key


def draw(key: int, id_hash: int, number: int) -> float:
    return shifted(_scramble(plus(_scramble(key ^ id_hash), times(number, _GOLDEN))), 11) / 9007199254740992.0
