"""The stream behind `vertex.random()`, written once for Python ints and for machine words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pregel_dataflow.graph.ids import GOLDEN, scrambler

_scramble = scrambler(int)


def stream_key(seed: int, superstep: int, initializing: bool) -> int:
    return int(_scramble((_scramble((seed + GOLDEN) % 2**64) + 2 * superstep + initializing) % 2**64))


def drawer(word: Callable[[int], Any], scramble: Callable[[Any], Any]) -> Callable[[Any, Any, Any], float]:
    golden, mask, eleven = word(GOLDEN), word(2**64 - 1), word(11)

    def draw(key: Any, id_hash: Any, number: Any) -> float:
        bits = scramble((scramble(key ^ id_hash) + number * golden) & mask)
        return float(bits >> eleven) / 9007199254740992.0

    return draw


draw = drawer(int, _scramble)
